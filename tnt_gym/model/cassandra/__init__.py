"""Cassandra's `.pomdp` format (pomdp.org/code/pomdp-file-spec.html). docs/pomdp-files.md is its manual."""
