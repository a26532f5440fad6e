import pytest
from hypothesis import settings

import cuda_backend


def pytest_collection_modifyitems(items):
    if not cuda_backend.gpu_available():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="no GPU"))


@pytest.fixture(autouse=True, scope="session")
def private_cubin_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IDXVERIFY_CACHE", str(tmp_path_factory.mktemp("cubins")))
        yield


settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, max_examples=40
)
settings.load_profile("repeatable")
