"""Compiling to a cubin, through a cache on disk. No GPU or driver is needed."""

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import Any

from cuda_backend.driver import DeviceError
from idxverify.errors import InputError

_CACHE_BYTES = 1 << 28
_DIGEST_BYTES = 32


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("IDXVERIFY_CACHE") or caches / "idxverify")


def check_arch(arch: str) -> None:
    if not isinstance(arch, str) or not re.fullmatch(r"sm_\d{2,3}[af]?", arch):
        raise InputError(f'{arch!r} is not a GPU architecture. Name one such as "sm_90".')


def compile_cubin(source: str, arch: str) -> bytes:
    try:
        from cuda.core import Program, ProgramOptions
        from cuda.core.utils import FileStreamProgramCache, make_program_cache_key
    except ImportError as error:
        raise DeviceError(f"cuda-python is missing ({error}). Use idxverify.simulate.") from None
    cache: Any = {}
    # A home that is read-only, or that does not exist, costs time and not the result.
    with contextlib.suppress(OSError, RuntimeError):
        cache = FileStreamProgramCache(cache_folder(), max_size_bytes=_CACHE_BYTES)
    try:
        # A fused multiply-add rounds once where NumPy rounds twice.
        options = ProgramOptions(arch=arch, std="c++17", fma=False)
        key = make_program_cache_key(
            code=source, code_type="c++", options=options, target_type="cubin"
        )
        if cubin := _cached(cache, key):
            return cubin
        cubin = bytes(Program(source, "c++", options).compile("cubin").code)
    except Exception as error:
        raise DeviceError(
            f"NVRTC could not compile for {arch}. Check the architecture, and that "
            f"nvidia-cuda-nvrtc is installed. It said: {error}"
        ) from None
    with contextlib.suppress(OSError):
        cache[key] = _sealed(cubin)
    return cubin


def _cached(cache: Any, key: bytes) -> bytes | None:
    """None unless the entry can be read and is whole."""
    try:
        entry = bytes(cache.get(key) or b"")
    except OSError:
        return None
    cubin = entry[_DIGEST_BYTES:]
    return cubin if _sealed(cubin) == entry else None


def _sealed(cubin: bytes) -> bytes:
    """With its digest in front, so that a damaged entry is rebuilt and never launched."""
    return hashlib.sha256(cubin).digest() + cubin
