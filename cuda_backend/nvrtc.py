"""Compiling to a cubin. No GPU or driver is needed."""

import ctypes
import re
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

from cuda_backend import cubin_cache
from cuda_backend.driver import DeviceError, nvrtc_package, packaged_nvrtc
from idxverify.errors import InputError

# A fused multiply-add rounds once where NumPy rounds twice.
_OPTIONS = ("--std=c++17", "--fmad=false")


class Resources(NamedTuple):
    """The most that any of a source's kernels takes."""

    registers: int  # for each thread
    shared_bytes: int  # for each block


def check_arch(arch: str) -> None:
    if not isinstance(arch, str) or not re.fullmatch(r"sm_\d{2,3}[af]?", arch):
        raise InputError(f'{arch!r} is not a GPU architecture. Name one such as "sm_90".')


def compile_cubin(source: str, arch: str) -> bytes:
    key = repr((_call("nvrtcVersion"), _OPTIONS, arch, source))
    if (cubin := cubin_cache.read(key)) is None:
        cubin_cache.write(key, cubin := _compile(source, arch)[0])
    return cubin


class Compiler:
    """NVRTC needs no interpreter lock, so it can compile a kernel while that is being proved."""

    def __init__(self, arch: str) -> None:
        self._arch = arch
        self._started: dict[str, Future[bytes]] = {}

    def start(self, source: str) -> None:
        worker = ThreadPoolExecutor(1)
        self._started[source] = worker.submit(compile_cubin, source, self._arch)
        worker.shutdown(wait=False)

    def cubin(self, source: str) -> bytes:
        started = self._started.pop(source, None)
        return compile_cubin(source, self._arch) if started is None else started.result()


def resources_of(source: str, arch: str) -> Resources:
    _, log = _compile(source, arch, "--ptxas-options=-v")
    registers, shared = (re.findall(rf"(\d+) {unit}", log) for unit in ("registers", "bytes smem"))
    return Resources(max(map(int, registers), default=0), max(map(int, shared), default=0))


@cache
def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc
    except ImportError as error:
        raise DeviceError(f"cuda-bindings is missing ({error}). Use idxverify.simulate.") from None
    try:
        # The bindings take one that is loaded, or else the newest, whose code needs a newer driver.
        if (packaged := packaged_nvrtc()) and packaged[1] == 12:
            ctypes.CDLL(str(packaged[0]))
        nvrtc.nvrtcVersion()
    except (OSError, RuntimeError):
        raise DeviceError(f"NVRTC was not found. Run: pip install '{nvrtc_package()}'") from None
    return nvrtc


def _call(function: str, *args: Any) -> Any:
    status, *results = getattr(_nvrtc(), function)(*args)
    if status:
        raise DeviceError(f"{function} failed with {status.name}.")
    return results


def _compile(source: str, arch: str, *more: str) -> tuple[bytes, str]:
    """The cubin, and the compiler's log."""
    [known] = _call("nvrtcGetSupportedArchs")
    if int(arch.removeprefix("sm_").rstrip("af")) not in known:
        raise DeviceError(
            f"NVRTC could not compile for {arch}: it knows sm_{min(known)} to sm_{max(known)}. "
            "For an older GPU, run: pip install 'idxverify[cu12]'"
        )
    options = [option.encode() for option in (*_OPTIONS, f"--gpu-architecture={arch}", *more)]
    [program] = _call("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, [], [])
    try:
        [status] = _nvrtc().nvrtcCompileProgram(program, len(options), options)
        log = _fetched(program, "ProgramLog").decode(errors="replace").rstrip("\0")
        if status:
            raise DeviceError(f"NVRTC could not compile for {arch}. It said: {log}")
        return _fetched(program, "CUBIN"), log
    finally:
        _call("nvrtcDestroyProgram", program)


def _fetched(program: Any, what: str) -> bytes:
    [size] = _call(f"nvrtcGet{what}Size", program)
    _call(f"nvrtcGet{what}", program, buffer := bytearray(size))
    return bytes(buffer)
