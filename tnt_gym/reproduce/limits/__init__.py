"""The default learner in harder worlds."""
