"""Any `POMDP` as an env, and the classic problems that are built on it."""
