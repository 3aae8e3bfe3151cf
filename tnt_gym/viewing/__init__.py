"""The live view of a wrapper: its world beside its map."""
