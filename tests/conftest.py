import numpy as np
import pytest
from plans import Algorithm, PlanRecorder, inject_override


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "kernels: exercises the kernels, so CI repeats it for every instruction set"
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["builtins.dict", "pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def make_frame(request):
    """Return each library's constructor of a table from a dict of columns."""
    module_name, constructor_name = request.param.split(".")
    return getattr(pytest.importorskip(module_name), constructor_name)


@pytest.fixture
def plans():
    recorder = PlanRecorder()
    with inject_override(lambda: recorder.override):
        yield recorder


@pytest.fixture(params=["default", "parallel"])
def both_plans(request, plans):
    """Run a test twice: with the default plan, and with the plan options of large jobs forced."""
    if request.param == "parallel":
        plans.force_algorithms(
            Algorithm.PARALLEL_ON_X
            | Algorithm.PARALLEL_ON_Y
            | Algorithm.PREPACKED
            | Algorithm.MIRRORED
        )
