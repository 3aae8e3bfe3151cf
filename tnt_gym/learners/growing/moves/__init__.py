"""Changes to the set of states: birth, split, merge and forgetting, and a proposal made of clones."""
