"""Proved kernels as CUDA: printed, compiled with NVRTC, and launched through cuda-python."""

from cuda_backend.driver import DeviceError, gpu_available
from cuda_backend.kernel import Kernel, compile

__all__ = ["DeviceError", "Kernel", "compile", "gpu_available"]
