"""Tests cgroup limits, progress bar reuse, and other libraries' names for measures."""

import io
import math
import os

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances
from tqdm import tqdm

import proxim as px
from proxim._utils import system_resources

CGROUP_V1_ENTRIES = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n1:name=systemd:/\n0::/\n"
CGROUP_V1_PERIOD = {"cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("cgroup_entries", "files", "cpu_quota", "memory_limit"),
    [
        ("0::/\n", {"cpu.max": "150000 100000", "memory.max": "4096"}, 1.5, 4096),
        ("0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, math.inf, math.inf),
        ("0::/\n", {"cpu.max": "", "memory.high": "4096"}, math.inf, math.inf),
        (
            "0::/job/step\n",
            {
                "job/cpu.max": "200000 100000",
                "job/step/cpu.max": "800000 100000",
                "job/memory.max": "max",
                "job/step/memory.max": "512",
                "other/memory.max": "1",
            },
            2,
            512,
        ),
        (CGROUP_V1_ENTRIES, CGROUP_V1_PERIOD | {"cpu/cpu.cfs_quota_us": "50000"}, 0.5, math.inf),
        (CGROUP_V1_ENTRIES, CGROUP_V1_PERIOD | {"cpu/cpu.cfs_quota_us": "-1"}, math.inf, math.inf),
        (CGROUP_V1_ENTRIES, {"memory/memory.limit_in_bytes": "8192"}, math.inf, 8192),
        (CGROUP_V1_ENTRIES, {"memory/docker/a/memory.limit_in_bytes": "1024"}, math.inf, 1024),
        (None, {}, math.inf, math.inf),
    ],
)
def test_cgroup_limits(tmp_path, cgroup_entries, files, cpu_quota, memory_limit):
    files = {f"sys/fs/cgroup/{name}": text + "\n" for name, text in files.items()}
    for name, text in (
        files | {"proc/self/cgroup": cgroup_entries} if cgroup_entries else {}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert system_resources.get_cgroup_cpu_quota(str(tmp_path)) == cpu_quota
    assert system_resources.get_cgroup_memory_limit(str(tmp_path)) == memory_limit


@pytest.mark.parametrize(("quota", "workers"), [(0.5, 1), (2.5, 3), (math.inf, 64)])
def test_cpu_quota_caps_worker_count(monkeypatch, quota, workers):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(system_resources, "get_cgroup_cpu_quota", lambda: quota)
    monkeypatch.setattr(system_resources, "get_thread_limit", lambda: None)
    assert px.get_config()["workers"] == workers


@pytest.mark.skipif(os.name == "nt", reason="Windows refuses the allocation itself")
def test_matrix_above_memory_limit_raises(monkeypatch, request):
    monkeypatch.setattr(system_resources, "get_cgroup_memory_limit", lambda: 50_000_000)
    system_resources.get_memory_limit.cache_clear()
    request.addfinalizer(system_resources.get_memory_limit.cache_clear)
    with pytest.raises(MemoryError):
        px.pairwise(np.zeros((3000, 1)))


def test_progress_bar_resets_between_calls(rng):
    with tqdm(file=io.StringIO()) as bar:
        for row_count in (30, 30, 10, 40):
            px.nearest(rng.random((row_count, 2)), progress=bar)
            assert bar.n == bar.total == row_count**2


def test_measure_aliases(rng):
    X = rng.random((5, 3))
    for name in ("l1", "l2"):
        np.testing.assert_allclose(px.pairwise(X, measure=name), pairwise_distances(X, metric=name))
    np.testing.assert_allclose(px.pairwise(X, measure="dot"), X @ X.T)


@pytest.mark.parametrize(
    ("name", "suggestion"),
    [
        ("nan_euclidean", r"Euclidean\(missing='skip'\)"),
        ("pearson", "'pearson_similarity' for r or 'correlation' for 1 - r"),
        ("Spearmanr", "'spearman_similarity' for rho"),
        ("overlap", "list_measures"),
        ("L2", "did you mean 'l2'"),
    ],
)
def test_unknown_measure_error_suggests_alternative(name, suggestion):
    with pytest.raises(ValueError, match=suggestion):
        px.pairwise([[1, 2]], measure=name)
