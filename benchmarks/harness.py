"""Times a job against its peers, after checking that their results agree."""

import timeit
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MIN_SINGLE_RUN_SECONDS = 10  # A slower peer is timed by the call that checks its result.

Call = Callable[[], Any] | tuple[str, dict[str, Any]]  # a statement avoids the call overhead


def assert_results_close(actual: Any, expected: Any) -> None:
    """Compare `actual` with `expected`, allowing for peers that expand norms in float32."""
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=2e-3, atol=2e-3)


@dataclass
class Job:
    """A proxim call and its peers. Those in `unchecked_peers` compute a different result."""

    name: str
    target: float | None
    proxim_call: Call
    peers: dict[str, Call]
    unchecked_peers: tuple[str, ...] = ()


class Timing(NamedTuple):
    name: str
    target: float | None
    seconds: float
    peer: str
    peer_seconds: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def is_missed(self) -> bool:
        return self.ratio < (self.target or 0)


def evaluate_call(call: Call) -> Any:
    return eval(call[0], dict(call[1])) if isinstance(call, tuple) else call()


def measure_min_seconds(call: Call, budget_seconds: float) -> float:
    """Return the minimum seconds per `call`, over the runs that fit in `budget_seconds`."""
    timer = (
        timeit.Timer(call[0], globals=call[1]) if isinstance(call, tuple) else timeit.Timer(call)
    )
    call_count = 1
    while (elapsed := timer.timeit(call_count)) < 1e-3:
        call_count *= 10
    # Repeat slow calls too, because first-touch page faults are slow on a virtual machine.
    repeats = min(
        50,
        max(
            int(budget_seconds / elapsed),
            5 if elapsed < 10 * budget_seconds else 2 if elapsed < 4 else 0,
        ),
    )
    return min([elapsed, *timer.repeat(repeats, call_count)]) / call_count


def time_job(job: Job, budget_seconds: float) -> Timing:
    result = evaluate_call(job.proxim_call)
    # Time proxim first, before any peer's threads busy-wait.
    seconds = measure_min_seconds(job.proxim_call, budget_seconds)
    times = {}
    for name, call in job.peers.items():
        times[name] = 0.0
        if name not in job.unchecked_peers:
            start = timeit.default_timer()
            peer_result = evaluate_call(call)
            times[name] = timeit.default_timer() - start
            assert_results_close(result, peer_result)
        if times[name] < MIN_SINGLE_RUN_SECONDS:
            times[name] = measure_min_seconds(call, budget_seconds)
    fastest = min(times, key=times.__getitem__)
    return Timing(job.name, job.target, seconds, fastest, times[fastest])


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= unit_seconds:
            return f"{float(f'{seconds / unit_seconds:.3g}'):g} {unit}"
    return f"{seconds * 1e9:.0f} ns"
