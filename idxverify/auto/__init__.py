"""Automatic schedulers. They call the same `Schedule` methods as users."""

from idxverify.auto.selection import automatic_variants

__all__ = ["automatic_variants"]
