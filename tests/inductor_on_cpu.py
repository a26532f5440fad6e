"""Has Inductor write Triton kernels with no GPU, and stops before it would build them."""

import runpy
from pathlib import Path
from unittest import mock

import torch

_EXAMPLE = Path(__file__).parents[1] / "examples" / "save_output_code.py"


class _Saved(BaseException):
    """Not an Exception, which Dynamo would wrap."""


def _stop(path):
    raise _Saved(path)


def output_code(function, arguments, folder):
    """The text, and the guards."""
    torch._dynamo.reset()
    with (
        runpy.run_path(str(_EXAMPLE))["saving_output_code"](folder, _stop),
        torch._inductor.config.patch(cpu_backend="triton", compile_threads=1),
        mock.patch("torch.utils._triton.triton_hash_with_backend", lambda: "0"),
    ):
        try:
            torch.compile(function, dynamic=True)(*arguments)
        except _Saved as saved:
            [path] = saved.args
    return path.read_text("utf-8"), path.with_suffix(".guards").read_text("utf-8").splitlines()
