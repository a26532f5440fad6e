"""How a kernel tells the host that an index of `take` was out of range, with no wait for it."""

import ctypes
import itertools
from functools import cache

from cuda_backend import driver
from idxverify.errors import InputError

_WORDS = 1 << 14
_PORTABLE_AND_MAPPED = 3
_numbers = itertools.count()


@cache
def _words(device: int) -> int:
    """Host memory that every GPU can write. It is never freed, since a graph may still use it."""
    changed = driver.enter(device)
    try:
        address = int(driver.call("cuMemHostAlloc", 4 * _WORDS, _PORTABLE_AND_MAPPED))
    finally:
        driver.leave(changed)
    ctypes.memset(address, 0, 4 * _WORDS)
    return address


class IndexErrors:
    """One word for a kernel on a GPU. Words are shared only after `_WORDS` kernels."""

    def __init__(self, device: int) -> None:
        self._device = device
        self.address = _words(device) + 4 * (next(_numbers) % _WORDS)
        self._word = ctypes.c_int.from_address(self.address)
        self._word.value = 0

    def raise_if_seen(self) -> None:
        if self._word.value:
            self._word.value = 0
            raise InputError(
                "An index of take or take_along_axis was out of range in a call of this kernel. "
                "It was read as 0, so that call's results are wrong."
            )

    def wait(self) -> None:
        changed = driver.enter(self._device)
        try:
            driver.call("cuCtxSynchronize")
        finally:
            driver.leave(changed)
