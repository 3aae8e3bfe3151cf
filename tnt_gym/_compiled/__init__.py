"""Compiling hot loops, and every use of numba's private interfaces."""
