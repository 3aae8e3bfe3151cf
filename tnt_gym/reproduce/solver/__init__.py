"""The solver on the classic problems and on benchmark files."""
