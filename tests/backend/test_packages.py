"""Which NVRTC is taken, and what a driver that is too old is told."""

from pathlib import PurePath
from types import SimpleNamespace

import pytest

from cuda_backend import DeviceError, driver

NVRTC = {"nvidia-cuda-nvrtc": "13.0.88", "nvidia-cuda-nvrtc-cu12": "12.8.93"}


def install(monkeypatch, bindings, *packages):
    def distributions(name):
        library = PurePath(f"libnvrtc.so.{NVRTC[name][:2]}")
        file = SimpleNamespace(name=library.name, locate=lambda: library)
        return [SimpleNamespace(version=NVRTC[name], files=[file])] if name in packages else []

    found = SimpleNamespace(version=lambda _: bindings, distributions=distributions)
    monkeypatch.setattr(driver, "metadata", found)


@pytest.mark.parametrize(("bindings", "major"), [("12.9.4", 12), ("13.0.3", 13)])
def test_of_two_compilers_the_one_that_goes_with_the_bindings_is_taken(
    monkeypatch, bindings, major
):
    install(monkeypatch, bindings, *NVRTC)

    assert driver.packaged_nvrtc()[1] == major
    driver._check_version(major)


@pytest.mark.parametrize("bindings", ["12.9.4", "13.0.3"])
def test_a_driver_older_than_the_compiler_is_told_what_to_install(monkeypatch, bindings):
    install(monkeypatch, bindings, "nvidia-cuda-nvrtc")

    with pytest.raises(DeviceError, match=r"pip install 'idxverify\[cu12\]'"):
        driver._check_version(12)
