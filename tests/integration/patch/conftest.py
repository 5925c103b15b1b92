import pytest

import evox_ops


@pytest.fixture
def patched():
    pytest.importorskip("evox")
    with evox_ops.patch_evox():
        yield


@pytest.fixture(params=["evox", "evomo"])
def library(request):
    pytest.importorskip(request.param)
    return request.param
