"""Overrides the execution plans of public calls, and records the plans that ran."""

import enum
from unittest import mock

from proxim._engine.indexes.registry import list_indexes
from proxim._engine.planner import OPTION_NAMES, PlanOverride
from proxim._utils.scheduler import Scheduler

INDEX_NAMES = [name for name in list_indexes() if not name.endswith("brute_force")]
VARIANT_NAMES = [name for names in list_indexes().values() for name in names]

# One flag per index, variant and option, so that tests can use bitwise operators on plans.
# Algorithm(0) is brute force without options.
Algorithm = enum.IntFlag(
    "Algorithm", [name.upper() for name in (*INDEX_NAMES, *VARIANT_NAMES, *OPTION_NAMES)]
)


def make_override(algorithms, on_plan=None):
    """Return a PlanOverride that forces the flags `algorithms`, or nothing if that is None."""
    if algorithms is None:
        return PlanOverride(on_plan=on_plan)
    names = {flag.name.lower() for flag in algorithms}
    return PlanOverride(
        indexes=names.intersection(INDEX_NAMES),
        variants=names.intersection(VARIANT_NAMES),
        options=names.intersection(OPTION_NAMES),
        on_plan=on_plan,
    )


def inject_override(get_override):
    """Return a context in which every new Scheduler gets `get_override()` as its plan override.

    Public functions create their Scheduler internally, so the override is injected.
    """
    initialize = Scheduler.__init__

    def initialize_with_override(self, *arguments, **keywords):
        initialize(self, *arguments, **{"plan_override": get_override(), **keywords})

    return mock.patch.object(Scheduler, "__init__", initialize_with_override)


class PlanRecorder:
    """The `plans` fixture. `executed` lists the PlanDescription of each job that has run."""

    def __init__(self):
        self.executed = []
        self.force_algorithms(None)

    def force_algorithms(self, algorithms):
        """Force the applicable `algorithms` in later calls; None restores the default planning."""
        self.executed.clear()
        self.override = make_override(algorithms, self.executed.append)

    def pop_used_algorithms(self):
        """Return the algorithms of the plans in `executed`, and clear that list."""
        names = {
            name.upper()
            for plan in self.executed
            for name in (plan.index_name, *plan.variants, *plan.options)
        }
        self.executed.clear()
        return Algorithm(sum(flag for flag in Algorithm if flag.name in names))
