"""Estimates of the noise of numbers and of symbols."""
