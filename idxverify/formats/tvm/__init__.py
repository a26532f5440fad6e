"""Reading TVMScript."""

from idxverify.formats.tvm.machine_types import CAST_FITS

__all__ = ["CAST_FITS"]
