"""The few calls that we make to the CUDA driver."""

import re
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any


class DeviceError(RuntimeError):
    """The GPU, its driver or the compiler is missing, or refused."""


@cache
def _driver() -> Any:
    try:
        from cuda.bindings import driver

        [status] = driver.cuInit(0)
    except (ImportError, RuntimeError) as error:
        cause = (
            "cuda-bindings is not installed"
            if isinstance(error, ImportError)
            else "no NVIDIA driver was found"
        )
    else:
        if not status:
            _check_version(driver.cuDriverGetVersion()[1] // 1000)
            return driver
        cause = f"the driver answered {status.name}"
    raise DeviceError(
        f"There is no GPU to use: {cause}. Run on the CPU with idxverify.simulate. A kernel can "
        'be compiled, but not called, by passing arch="sm_90".'
    )


def _bindings_major() -> int:
    return int(metadata.version("cuda-bindings").partition(".")[0])


def nvrtc_package() -> str:
    """The one that goes with the bindings."""
    major = _bindings_major()
    return "nvidia-cuda-nvrtc-cu12" if major == 12 else f"nvidia-cuda-nvrtc=={major}.*"


def packaged_nvrtc() -> tuple[Path, int] | None:
    """The library and its major version. Of two, the one that goes with the bindings."""
    names = (nvrtc_package().partition("==")[0], "nvidia-cuda-nvrtc")
    for package in (found for name in names for found in metadata.distributions(name=name)):
        for file in package.files or ():
            if re.fullmatch(r"libnvrtc\.so\.\d+|nvrtc64_\d+_0\.dll", file.name):
                return Path(str(file.locate())), int(package.version.partition(".")[0])
    return None


def _check_version(supported: int) -> None:
    _, compiler_major = packaged_nvrtc() or (None, 0)
    if supported < (major := max(_bindings_major(), compiler_major)):
        advice = (
            "run: pip install 'idxverify[cu12]'" if supported == 12 else "use version 525 or later"
        )
        raise DeviceError(
            f"The NVIDIA driver runs CUDA {supported}, but the packages are for CUDA {major}. "
            f"Update the driver, or {advice}"
        )


def why_no_gpu() -> str:
    try:
        _driver()
    except DeviceError as error:
        return str(error).partition(" Run on the CPU")[0]
    return "The driver sees no GPU."


def call(function: str, *args: Any) -> Any:
    status, *results = getattr(_driver(), function)(*args)
    if status:
        raise DeviceError(f"{function} failed with {status.name}.")
    return results[0] if results else None


def gpu_available() -> bool:
    """Whether there is a driver and a GPU to launch on."""
    try:
        return bool(call("cuDeviceGetCount"))
    except DeviceError:
        return False


@cache
def architecture(device: int) -> str:
    attribute = _driver().CUdevice_attribute
    major, minor = (
        call("cuDeviceGetAttribute", getattr(attribute, name), call("cuDeviceGet", device))
        for name in (
            f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR")
        )
    )
    return f"sm_{major}{minor}"


@cache
def _primary_context(device: int) -> Any:
    return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", device))


def enter(device: int) -> bool:
    """Into the context that PyTorch and CuPy use. If that is a change, `leave` undoes it."""
    context = _primary_context(device)
    if changes := int(_driver().cuCtxGetCurrent()[1]) != int(context):
        call("cuCtxPushCurrent", context)
    return changes


def leave(changed: bool) -> None:
    if changed:
        call("cuCtxPopCurrent")


@lru_cache(maxsize=64)
def stream_at(handle: int) -> Any:
    """The bindings would convert the integer anew for each launch."""
    return _driver().CUstream(handle)


@cache
def load_function(cubin: bytes, name: str, device: int) -> Any:
    return call("cuModuleGetFunction", _load_module(cubin, device), name.encode())


@cache
def _load_module(cubin: bytes, device: int) -> Any:
    changed = enter(device)
    try:
        return call("cuModuleLoadData", cubin)
    finally:
        leave(changed)
