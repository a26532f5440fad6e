"""Automatic schedulers. They use the same Schedule methods as anyone else."""

from idxverify.auto.pointwise import schedule_pointwise

__all__ = ["schedule_pointwise"]
