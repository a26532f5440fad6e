"""One fault, tried on a GPU. It takes a process of its own, since an illegal access ends CUDA.

`python trial.py FILE` runs the trial that replay.py has described in that file.
"""

import json
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import torch
import triton
import triton.language as tl
from cases import call, launcher_of, read_cases, real_arguments, use_wheels_in
from configurations import is_too_large, use_one_configuration
from fences import fence_each_tensor
from torch.utils._pytree import tree_leaves
from triton.runtime.jit import JITFunction

DEVICE = "cuda"
CONTROL = "control"


@dataclass
class Trial:
    case: str  # or CONTROL, which tries the harness itself
    fault: dict[str, Any]
    skipped: list[str]  # the other faulty kernels, which would end the run first
    folder: str
    is_fenced: bool
    result_file: str = ""

    def run(self) -> NoReturn:
        self._launches: list[dict[str, Any]] = []
        self._storages: set[int] = set()
        try:
            if self.is_fenced:
                fence_each_tensor(self.fault["kind"] == "bounds", self._give_up)
            else:
                os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
            torch.cuda.synchronize()
            self._run_the_control() if self.case == CONTROL else self._run_the_case()
        except Exception:
            self._give_up(traceback.format_exc()[-2000:])

    def _run_the_control(self) -> NoReturn:
        """A right offset must work, and a wrapped one should be noticed."""
        source, target = torch.ones(8, device=DEVICE), torch.zeros(8, device=DEVICE)
        _copy_one[(1,)](source, target, 7)
        if target.max().item() != 1:
            self._give_up("a right kernel gives a wrong result")
        self._watch_launches()
        _copy_one[(1,)](source, target, 1 - 2**31)
        self._conclude("not confirmed", "a wrapped offset is not noticed")

    def _run_the_case(self) -> NoReturn:
        case = read_cases()[self.case]
        launcher = launcher_of(case)
        arguments = real_arguments(case, self.fault["counterexample"], DEVICE)
        use_one_configuration(self.fault)
        _poison_empty_tensors()
        self._watch_launches()
        returned = call(launcher, arguments)
        torch.cuda.synchronize()
        if not self._launches:
            self._give_up("the kernel was not launched")
        if self.fault["kind"] == "unwritten" or (
            self.fault["kind"] == "overflow" and not self.skipped
        ):
            for output in filter(torch.is_tensor, tree_leaves(returned)):
                if output.untyped_storage().data_ptr() in self._storages and _has_poison(output):
                    shape = list(output.shape)
                    self._conclude("confirmed", f"an output of shape {shape} is partly unwritten")
        self._conclude("not confirmed", "it ran with no error")

    def _watch_launches(self) -> None:
        """CUDA is waited for around each launch, so that an error is known to be that kernel's."""
        launch = JITFunction.run

        def run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
            if kernel.fn.__name__ in self.skipped:
                return None
            if kernel.fn.__name__ != self.fault["kernel"]:
                return launch(kernel, *args, **kwargs)
            torch.cuda.synchronize()
            defaults = {x.name: x.default for x in kernel.params if x.has_default}
            given = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
            grid = self._note(defaults | given)
            try:
                compiled = launch(kernel, *args, **kwargs)
                torch.cuda.synchronize()
            except (RuntimeError, OverflowError) as error:
                if self._is_the_fault(error, grid):
                    self._conclude("confirmed", f"{type(error).__name__}: {error}")
                raise
            return compiled

        JITFunction.run = run

    def _note(self, named: dict[str, Any]) -> tuple[int, ...]:
        grid = named["grid"](named) if callable(named["grid"]) else named["grid"]
        integers = {name: value for name, value in named.items() if type(value) is int}
        self._launches.append({"grid": [int(extent) for extent in grid], "integers": integers})
        tensors = filter(torch.is_tensor, named.values())
        self._storages |= {tensor.untyped_storage().data_ptr() for tensor in tensors}
        return grid

    def _is_the_fault(self, error: Exception, grid: tuple[int, ...]) -> bool:
        if self.fault["kind"] == "grid":
            is_refused = isinstance(error, OverflowError) or "invalid" in str(error)
            return is_refused and is_too_large(grid)
        return self.fault["kind"] != "unwritten" and "illegal memory access" in str(error)

    def _give_up(self, why: str) -> NoReturn:
        self._conclude("too large" if "out of memory" in why else "error in harness", why)

    def _conclude(self, outcome: str, evidence: str) -> NoReturn:
        result = {"outcome": outcome, "evidence": evidence, "launches": self._launches[-3:]}
        Path(self.result_file).write_text(json.dumps(result))
        os._exit(0)  # tearing CUDA down after an illegal access may abort or hang


@triton.jit
def _copy_one(source, target, offset):
    tl.store(target, tl.load(source + offset))


def _poison(dtype: torch.dtype) -> float:
    """The greatest value, so that looking for it takes no memory."""
    return torch.finfo(dtype).max if dtype.is_floating_point else torch.iinfo(dtype).max


def _can_hold_poison(tensor: torch.Tensor) -> bool:
    return tensor.numel() > 0 and tensor.dtype != torch.bool and not tensor.is_complex()


def _has_poison(tensor: torch.Tensor) -> bool:
    return _can_hold_poison(tensor) and tensor.detach().max().item() == _poison(tensor.dtype)


def _poison_empty_tensors() -> None:
    def poisoning(make: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        def poisoned(*args: Any, **kwargs: Any) -> torch.Tensor:
            tensor = make(*args, **kwargs)
            if _can_hold_poison(tensor):
                tensor.detach().fill_(_poison(tensor.dtype))
            return tensor

        return poisoned

    for name in ("empty", "empty_like", "empty_strided"):
        setattr(torch, name, poisoning(getattr(torch, name)))
    torch.Tensor.new_empty = poisoning(torch.Tensor.new_empty)


if __name__ == "__main__":
    trial = Trial(**json.loads(Path(sys.argv[1]).read_text()))
    use_wheels_in(Path(trial.folder))
    trial.run()
