"""Tracing a plain function of arrays into a fusion."""
