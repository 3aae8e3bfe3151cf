"""The default learner in noisy mazes."""
