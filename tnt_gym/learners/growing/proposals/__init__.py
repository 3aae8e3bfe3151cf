"""Moves that change many states at once: propose a whole set of states, fit it by EM, and keep it if it is better."""
