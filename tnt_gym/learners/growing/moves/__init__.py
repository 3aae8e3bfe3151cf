"""Changes to one or two states: birth, split, merge and forgetting. `proposals` changes many at once."""
