import contextlib

import pytest
from emulated_gpu import emulated_gpu


@pytest.fixture
def simulated(monkeypatch):
    monkeypatch.setenv("IDXVERIFY_SIMULATE", "1")


@pytest.fixture(params=["simulator", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """PyTorch's name for where the tensors are."""
    monkeypatch.setenv("IDXVERIFY_SIMULATE", str(int(request.param == "simulator")))
    with emulated_gpu() if request.param == "emulated" else contextlib.nullcontext():
        yield "cuda" if request.param == "gpu" else "cpu"
