"""The continuous part of a world: a predictor of its numbers, and the choice between that and the nodes."""
