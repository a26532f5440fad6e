"""The command line."""

from idxverify.cli.main import main

__all__ = ["main"]
