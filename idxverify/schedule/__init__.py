"""Schedules: the loops of each tensor of a fusion, and how they run."""

from idxverify.schedule.schedule import Binding, Schedule

__all__ = ["Binding", "Schedule"]
