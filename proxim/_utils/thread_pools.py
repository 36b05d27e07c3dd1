"""The thread limits and CPU binding of the OpenMP and BLAS runtimes that other libraries load."""

import ctypes
import functools
import os
import sys
from typing import Any

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def get_thread_limit() -> int | None:
    """Return the limit that `threadpoolctl.threadpool_limits` may have set, or None.

    It is read from OpenMP if that is loaded, since applications often limit BLAS alone. An OpenMP
    runtime that is loaded after another has bound the thread reports 1, so the maximum is used.
    """
    if not hasattr(sys.modules.get("threadpoolctl"), "ThreadpoolController"):
        return None
    if counts := [pool.num_threads for pool in _get_pools("openmp")]:
        return max(filter(None, counts), default=None)
    return min(filter(None, (pool.num_threads for pool in _get_pools("blas"))), default=None)


def get_unbound_cpus() -> set[int] | None:
    """Return the CPUs of all OpenMP places if this thread is bound to one place, else None.

    Under OMP_PROC_BIND, loading libgomp binds the thread to the first place, and new threads
    inherit that affinity mask. The places partition the original mask of the process.
    """
    if not hasattr(os, "sched_getaffinity") or not any(map(os.environ.get, _BINDING_VARIABLES)):
        return None
    places = [place for pool in _get_pools("openmp") for place in _read_places(pool.dynlib)]
    return set().union(*places) if os.sched_getaffinity(0) in places else None


def _read_places(runtime: ctypes.CDLL) -> list[set[int]]:
    if not hasattr(runtime, "omp_get_num_places"):  # added in OpenMP 4.5
        return []
    places = []
    for index in range(runtime.omp_get_num_places()):
        cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(index))()
        runtime.omp_get_place_proc_ids(index, cpus)
        places.append(set(cpus))
    return places


def _get_pools(user_api: str) -> list[Any]:
    return [pool for pool in _scan_libraries(len(sys.modules)) if pool.user_api == user_api]


@functools.lru_cache(maxsize=1)
def _scan_libraries(module_count: int) -> list[Any]:
    """Find the loaded runtimes. This takes milliseconds, so it is cached by `module_count`."""
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().lib_controllers
