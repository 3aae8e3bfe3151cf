"""Users' own logs as recordings: tables, from `table.py` down to `numerals.py`, and Minari's datasets."""
