"""Checking a recorded proof with Z3 alone. Nothing here may import the code that it watches."""

from idxverify.auditor.steps import Finding, check_proof

__all__ = ["Finding", "check_proof"]
