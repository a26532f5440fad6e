"""Checking launches of Triton kernels: those of a user's launcher, and those of Inductor's code."""
