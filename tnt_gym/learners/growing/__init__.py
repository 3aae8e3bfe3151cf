"""The growing network."""
