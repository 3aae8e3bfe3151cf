"""Saved files: how they are written, their container, and the spaces in them."""
