"""Sort the nodes of a map into a given number of kinds. Start at `merging.py`."""
