"""Schedules: the loops of each tensor of a fusion, how they nest, and how they run."""

from idxverify.schedule.schedule import Schedule, setup_of
from idxverify.schedule.setup import Setup

__all__ = ["Schedule", "Setup", "setup_of"]
