"""Verdicts, and the concrete points that back them."""
