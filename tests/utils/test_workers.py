"""Tests the worker count: workers=-1, thread pool limits, PYTHON_CPU_COUNT and OpenMP binding."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import proxim as px
import proxim.dask as pxd
from proxim import distance
from proxim._utils import system_resources
from proxim.sklearn import KMedoids, NeighborsTransformer

CALLS = {
    "pairwise": px.pairwise,
    "nearest": lambda X, **options: px.nearest(X, **options).indices,
    "index": lambda X, **options: px.Index(X, **options).nearest(X, 2, **options).indices,
    "linkage": lambda X, **options: px.cluster.linkage(X, how="average", **options),
    "discover": lambda X, **options: px.cluster.discover(X, **options).labels,
    "pdist": distance.pdist,
    "transformer": lambda X, **options: NeighborsTransformer(**options).fit_transform(X).data,
    "kmedoids": lambda X, **options: KMedoids(**options).fit_predict(X),
    "dask": lambda X, **options: pxd.nearest(X, **options).indices.compute(),
}
requires_two_cpus = pytest.mark.skipif(
    sys.platform != "linux"
    or min(len(os.sched_getaffinity(0)), system_resources.get_cgroup_cpu_quota()) <= 1,
    reason="needs Linux and two CPUs",
)


def run_script(script, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}\n{script}"]
    return json.loads(subprocess.check_output(command, env=environment | variables))


@pytest.mark.parametrize("name", CALLS)
def test_minus_one_selects_default_worker_count(rng, name):
    X = rng.random((30, 3))
    for workers in (-1, np.int64(-1)):
        assert_array_equal(CALLS[name](X, workers=workers), CALLS[name](X, workers=1))
    with pytest.raises(ValueError, match="workers must be at least 1, or -1"):
        CALLS[name](X, workers=-2)


def test_python_cpu_count_overrides_detected_count(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(system_resources, "get_cgroup_cpu_quota", lambda: np.inf)
    monkeypatch.setattr(system_resources, "get_thread_limit", lambda: None)
    for value, expected in [("1", 1), ("100", 100), ("default", 64)]:
        monkeypatch.setenv("PYTHON_CPU_COUNT", value)
        assert px.get_config()["workers"] == expected


@requires_two_cpus
def test_threadpool_limits_caps_default_worker_count():
    script = """
import json, threading, numpy as np, proxim as px

def count_started_threads(**options):
    thread_ids = set()
    threading.setprofile(lambda *_: thread_ids.add(threading.get_ident()))
    px.pairwise(np.ones((1500, 64)), measure="canberra", **options)
    return len(thread_ids)

counts = [count_started_threads()]
assert "threadpoolctl" not in sys.modules
from threadpoolctl import threadpool_limits
for module in ("numpy", "sklearn"):
    __import__(module)
    with threadpool_limits(1):
        counts += [count_started_threads(), count_started_threads(workers=2)]
    counts.append(count_started_threads())
print(json.dumps([count > 0 for count in counts]))
"""
    assert run_script(script) == [True] + [False, True, True] * 2


@requires_two_cpus
@pytest.mark.parametrize("cpu_count", [1, 2])
def test_openmp_binding_does_not_restrict_workers(cpu_count):
    cpus = sorted(os.sched_getaffinity(0))[-cpu_count:]
    script = f"""
import json, os, threading
os.sched_setaffinity(0, {cpus})
import sklearn, proxim as px
from proxim._utils.scheduler import Scheduler

barrier = threading.Barrier(2, timeout=60)

def get_affinity(_):
    barrier.wait()
    return sorted(os.sched_getaffinity(0))

masks = sorted(Scheduler().map(get_affinity, [0, 1], 2), key=len)
print(json.dumps([px.get_config()["workers"], *masks, sorted(os.sched_getaffinity(0))]))
"""
    expected = [cpu_count, cpus[:1], cpus, cpus[:1]]
    assert run_script(script, OMP_PROC_BIND="true") == expected
