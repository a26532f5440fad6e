"""Checking a recorded proof with Z3 alone. Nothing here may import the code that it watches."""

from idxverify.auditor.steps import Auditor, Finding

__all__ = ["Auditor", "Finding"]
