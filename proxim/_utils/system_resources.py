"""The CPU and memory limits of this process."""

import functools
import math
import os
import sys
from collections.abc import Iterator

from proxim._utils.thread_pools import get_thread_limit, get_unbound_cpus


def get_default_workers() -> int:
    """Return the usable CPU count, capped by the CPU quota, OMP_NUM_THREADS and threadpoolctl."""
    cpu_count = _read_count_variable("PYTHON_CPU_COUNT") or _count_cpus()
    limits = get_cgroup_cpu_quota(), _read_count_variable("OMP_NUM_THREADS"), get_thread_limit()
    return math.ceil(min(cpu_count, *filter(None, limits)))


def _count_cpus() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(get_unbound_cpus() or affinity(0)) if affinity else os.cpu_count() or 1


def _read_count_variable(name: str) -> int:
    """Return the first integer in the environment variable `name`, or 0 if it has none."""
    value = os.environ.get(name, "").split(",")[0].strip()
    return int(value) if value.isdecimal() else 0


@functools.cache
def get_memory_limit() -> float:
    """Return the smaller of the physical memory and the cgroup limit, in bytes."""
    if sys.platform == "win32":  # Windows does not overcommit, so an oversized allocation fails
        return math.inf
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), get_cgroup_memory_limit())


@functools.cache
def get_cgroup_cpu_quota(root: str = "/") -> float:
    """Return the CPU quota in cores. It is cached, since reading it is slower than a small job."""
    min_quota = math.inf
    for directory in _iterate_cgroup_directories(root, "cpu"):
        match _read_limits(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                min_quota = min(min_quota, quota / period)
    return min_quota


@functools.cache
def get_cgroup_memory_limit(root: str = "/") -> float:
    """Return the hard limit in bytes. A soft limit only throttles the process, so it is ignored."""
    files = "memory.max", "memory.limit_in_bytes"
    limits = [
        limit
        for directory in _iterate_cgroup_directories(root, "memory")
        for limit in _read_limits(directory, *files)
    ]
    return min(limits, default=math.inf)


def _iterate_cgroup_directories(root: str, controller: str) -> Iterator[str]:
    """Yield the directories of this process's cgroups (v1 and v2) and of their ancestors.

    In a container, the process's cgroup is usually mounted as the root.
    """
    for line in _read_text(root, "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            mount_point = os.path.join(root, "sys/fs/cgroup", controller if controllers else "")
            components = path.strip("/").split("/")
            yield from (
                os.path.join(mount_point, *components[:depth])
                for depth in range(len(components) + 1)
            )


def _read_limits(directory: str, *files: str) -> list[int]:
    """Return the positive integers in `files`, omitting "max" and -1, which mean no limit."""
    fields = " ".join(_read_text(directory, file) for file in files).split()
    return [int(field) for field in fields if field.isdecimal() and int(field)]


def _read_text(directory: str, file: str) -> str:
    try:
        with open(os.path.join(directory, file), "rb") as stream:
            return os.fsdecode(stream.read())
    except OSError:
        return ""
