"""Makes the allocations of every job fail, one at a time. sanitizers.sh runs it.

The job must then raise MemoryError or return its usual result, and must not leak.
"""

import ctypes
import gc
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from probes import build_probe
from workloads import generate_workloads

library = ctypes.CDLL(sys.argv[1])
live_count, failure_countdown = (
    ctypes.c_long.in_dll(library, name) for name in ("live_count", "failure_countdown")
)


def generate_failure_indices(allocation_count: int) -> Iterator[int]:
    """Yield indices up to `allocation_count` with a growing step, as later allocations repeat."""
    failure_index = 1
    while failure_index <= allocation_count:
        yield failure_index
        failure_index += 1 + failure_index // 24


def find_faults(job: Callable[[], bytes]) -> Iterator[str]:
    expected = job()
    gc.collect()
    baseline_count, failure_countdown.value = live_count.value, 0
    job()
    for failure_index in [0, *generate_failure_indices(-failure_countdown.value)]:
        failure_countdown.value = failure_index
        try:
            if job() != expected:
                yield f"wrong result after failed allocation {failure_index}"
        except MemoryError:
            memory_errors.append(failure_index)
        except Exception as error:
            yield f"{error!r} after failed allocation {failure_index}"
        failure_countdown.value = 0
        gc.collect()
        if live_count.value != baseline_count:
            yield f"{live_count.value - baseline_count} leaks after failure {failure_index}"
            baseline_count = live_count.value


if __name__ == "__main__":
    memory_errors: list[int] = []
    with tempfile.TemporaryDirectory() as directory:
        Rows = build_probe("rows_probe", Path(directory)).Rows
    gc.collect()
    gc.freeze()
    faults = [
        f"{name}: {fault}"
        for name, job in generate_workloads(40, 2, Rows)
        for fault in find_faults(job)
    ]
    print(f"allocations: {len(memory_errors)} MemoryErrors, {len(faults)} faults")
    sys.exit("\n".join(faults) or not memory_errors)
