import sys

import pytest


@pytest.fixture(scope="package")
def client():
    """Two worker processes on loopback. A worker that dies is started again."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


@pytest.fixture
def by_value(request):
    """Send the test module's functions to workers whole, since they cannot import it."""
    cloudpickle, module = pytest.importorskip("cloudpickle"), sys.modules[request.module.__name__]
    cloudpickle.register_pickle_by_value(module)
    yield
    cloudpickle.unregister_pickle_by_value(module)
