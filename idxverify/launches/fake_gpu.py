"""A GPU for a launcher to find, whether or not the machine has one.

The fake tensors are on the CPU, where every operation works, but say that they are on the GPU.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import triton
from torch._library.custom_ops import OPDEFS
from torch._subclasses.fake_tensor import FakeTensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from triton.backends.compiler import GPUTarget

_GPU, _CPU = torch.device("cuda", 0), torch.device("cpu")
_NAME, _CAPABILITY, _SHARED_BYTES = "NVIDIA H100", (9, 0), 232448


@dataclass(frozen=True, eq=False)
class Address:
    """What `data_ptr()` gives. It can be moved, compared and passed to a kernel, and no more."""

    tensor: Any
    bytes_past: Any = 0

    def __add__(self, amount: Any) -> "Address":
        return Address(self.tensor, self.bytes_past + amount)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Address):
            raise TypeError("an address is compared with a number")
        (memory, offset), (other_memory, other_offset) = self._place(), other._place()
        return memory == other_memory and bool(offset == other_offset)

    def _place(self) -> tuple[int, Any]:
        start = self.tensor.storage_offset() * self.tensor.element_size()
        return self.tensor.untyped_storage()._cdata, start + self.bytes_past


class OnTheGpu(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if (custom := OPDEFS.get(getattr(func, "_name", ""))) is not None:
            with self:  # its real body, since its fake one launches nothing
                return custom._backend_fns.get("cuda", custom._init_fn)(*args, **kwargs or {})
        getter = getattr(getattr(func, "__self__", None), "__name__", "")
        answers = {"device": _GPU, "is_cuda": True, "is_cpu": False}
        if func.__name__ == "__get__" and getter in answers:
            return answers[getter]
        if func is torch.Tensor.get_device:
            return 0
        if func is torch.Tensor.data_ptr and isinstance(args[0], FakeTensor):
            return Address(args[0])
        if func is torch.Tensor.cuda:
            return args[0]
        if func is torch.device:
            return func(*args, **kwargs or {})
        named = {name: _on_the_cpu(value) for name, value in (kwargs or {}).items()}
        if isinstance(named.get("device"), int):
            named["device"] = _CPU
        return func(*map(_on_the_cpu, args), **named)


def _on_the_cpu(value: Any) -> Any:
    is_gpu = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return _CPU if is_gpu else value


@contextmanager
def pretending_to_have_a_gpu(multiprocessors: Callable[[], Any]) -> Iterator[None]:
    """It is an H100, but for how many multiprocessors it has."""

    class Properties:
        name, (major, minor), warp_size, total_memory = _NAME, _CAPABILITY, 32, 80 << 30
        max_threads_per_multi_processor, regs_per_multiprocessor = 2048, 65536
        shared_memory_per_block_optin, L2_cache_size = _SHARED_BYTES, 50 << 20
        multi_processor_count = property(lambda _: multiprocessors())

    class TritonsProperties(dict[str, Any]):
        def __missing__(self, key: str) -> Any:
            if key != "multiprocessor_count":
                raise KeyError(key)
            return multiprocessors()

    known = TritonsProperties(max_shared_mem=_SHARED_BYTES, max_num_regs=65536, warpSize=32)
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_active_torch_device=lambda: _GPU,
        utils=SimpleNamespace(get_device_properties=lambda *_: known),
    )
    answers = {
        "device": nullcontext(),
        "current_device": 0,
        "device_count": 1,
        "get_device_name": _NAME,
        "get_device_capability": _CAPABILITY,
        "get_device_properties": Properties(),
        "is_available": True,
        "is_bf16_supported": True,
        "set_device": None,
        "synchronize": None,
    }
    with ExitStack() as patches:
        for name, answer in answers.items():
            patches.enter_context(mock.patch.object(torch.cuda, name, _giving(answer)))
        active = property(lambda _: driver)
        patches.enter_context(mock.patch.object(type(triton.runtime.driver), "active", active))
        patches.enter_context(_tensors_on_the_gpu())
        yield


@contextmanager
def _tensors_on_the_gpu() -> Iterator[None]:
    """The mode is off inside PyTorch's own functions, which need the truth."""
    true_device = FakeTensor.device

    def device(tensor: Any) -> Any:
        return _GPU if torch._C._is_torch_function_mode_enabled() else true_device.fget(tensor)

    def on_the_gpu(backward: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any) -> Any:
            with OnTheGpu():
                return backward(*args)

        return run

    ways_in = [name for name in ("apply", "apply_boxed") if hasattr(BackwardCFunction, name)]
    backward: Any = {name: on_the_gpu(getattr(BackwardCFunction, name)) for name in ways_in}
    with (
        mock.patch.object(FakeTensor, "device", property(device, true_device.fset)),
        mock.patch.multiple(BackwardCFunction, **backward),
        OnTheGpu(),
    ):
        yield


def _giving(answer: Any) -> Callable[..., Any]:
    return lambda *_, **__: answer
