"""Proved kernels as CUDA: printed, compiled with NVRTC, and launched through cuda-python."""

from cuda_backend.driver import DeviceError, gpu_available
from cuda_backend.jitted import Jitted, jit
from cuda_backend.kernel import Kernel, compile

__all__ = ["DeviceError", "Jitted", "Kernel", "compile", "gpu_available", "jit"]
