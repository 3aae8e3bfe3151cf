"""Recordings that others made, and logs of our own envs."""
