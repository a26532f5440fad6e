"""A driver that runs a launch's CUDA text on the CPU, to test the launch path with no GPU."""

import ctypes
from contextlib import ExitStack, contextmanager
from unittest import mock

from host import library_for

from cuda_backend import arrays, driver, index_errors, jitted, nvrtc

_allocated = []


def _allocate(size, *_):
    _allocated.append(memory := ctypes.create_string_buffer(size + 16))
    return -(-ctypes.addressof(memory) // 16) * 16


def _launch(function, *rest):
    *extents, _, _, arguments, _ = rest
    function(ctypes.c_void_p(arguments), (ctypes.c_longlong * 6)(*extents))


_CALLS = {
    "cuLaunchKernel": _launch,
    "cuMemAlloc": _allocate,
    "cuMemHostAlloc": _allocate,
    "cuMemcpyHtoD": ctypes.memmove,
    "cuMemcpyDtoH": ctypes.memmove,
    "cuMemsetD8Async": lambda address, value, size, _: ctypes.memset(address, value, size),
    "cuMemFree": lambda _: None,
    "cuCtxSynchronize": lambda: None,
}


def _call(function, *args):
    return _CALLS[function](*args)


def _load(text, name, device):
    return getattr(library_for(text.decode()), f"run_{name}")


def _empty(library, shape, dtype, device):
    return library._torch.empty(shape, dtype=getattr(library._torch, dtype.name))


@contextmanager
def emulated_gpu():
    """PyTorch's CPU tensors pass for a GPU's."""
    with ExitStack() as patches:
        for patch in (
            mock.patch.multiple(
                driver,
                call=_call,
                load_function=_load,
                architecture=lambda _: "sm_90",
                enter=lambda _: False,
                stream_at=lambda _: 0,
            ),
            mock.patch.multiple(
                arrays._Torch, device=lambda *_: 0, stream=lambda *_: 0, empty=_empty
            ),
            mock.patch.object(arrays, "call", _call),
            mock.patch.object(nvrtc, "compile_cubin", lambda text, _: text.encode()),
            mock.patch.object(jitted, "expect_a_gpu", lambda _: None),
            mock.patch.object(index_errors, "_words", lambda _: _allocate(1 << 16)),
        ):
            patches.enter_context(patch)
        yield
