"""Learners: the growing network, the lattice networks, and what they share."""
