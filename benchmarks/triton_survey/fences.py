"""A CUDA allocator that leaves unmapped addresses on both sides of each tensor.

With any other, an offset that has wrapped usually lands in another tensor, and nothing is noticed.
"""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import NoReturn

import torch

_PAGE = 2 << 20
_FENCE = 32 << 30  # twice as far as a 32-bit offset reaches in 8-byte elements
_PINNED, _ON_A_DEVICE, _READ_AND_WRITE = 1, 1, 3
_Allocate = ctypes.CFUNCTYPE(c_void_p, c_size_t, c_int, c_void_p)
_kept_alive = []


def fence_each_tensor(ends_at_the_fence: bool, give_up: Callable[[str], NoReturn]) -> None:
    """Call it before CUDA is initialised. Nothing is freed until the process ends."""
    driver = ctypes.CDLL("libcuda.so.1")

    def ask(name: str, *arguments: object) -> None:
        # PyTorch would use a null pointer, which would look like the kernel's fault.
        if code := getattr(driver, name)(*arguments):
            give_up("out of memory" if code == 2 else f"{name} gives error {code}")

    @_Allocate
    def allocate(size: int, device: int, _stream: int) -> int:
        mapped = c_size_t(max(-(-size // _PAGE), 1) * _PAGE)
        reserved, handle, zero = c_uint64(), c_uint64(), c_uint64(0)
        properties = (c_int * 8)(_PINNED, 0, _ON_A_DEVICE, device)
        access = (c_int * 3)(_ON_A_DEVICE, device, _READ_AND_WRITE)
        with_fences = c_size_t(mapped.value + 2 * _FENCE)
        ask("cuMemAddressReserve", byref(reserved), with_fences, zero, zero, zero)
        start = c_uint64(reserved.value + _FENCE)
        ask("cuMemCreate", byref(handle), mapped, properties, zero)
        ask("cuMemMap", start, mapped, zero, handle, zero)
        ask("cuMemSetAccess", start, mapped, access, c_size_t(1))
        return start.value + (mapped.value - size if ends_at_the_fence and size else 0)

    # Python must not be called to free, since that happens while exceptions propagate.
    does_nothing = ctypes.CDLL(None).getpid
    addresses = [ctypes.cast(function, c_void_p).value for function in (allocate, does_nothing)]
    allocator = torch._C._cuda_customAllocator(*addresses)
    _kept_alive.extend([allocate, allocator])
    torch._C._cuda_changeCurrentAllocator(allocator)
