"""The table of set rules: the values of `how=` in the functions on sets."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from proxim._kernels.interface import Aggregation
from proxim._utils.validation import check_option

# The keys of the tables at the end of this module, for type checkers
CenterRuleName = Literal["centroid", "medoid", "median_center"]
_SharedRuleName = Literal["min", "max", "average", CenterRuleName]
PointRuleName = Literal[_SharedRuleName, "hyperplane", "hypersphere", "mahalanobis"]
SetRuleName = Literal[_SharedRuleName, "ward", "hausdorff", "chamfer", "energy"]


class RuleFamily(enum.Enum):
    """The algorithm that evaluates a rule. Each function has one implementation per family."""

    AGGREGATE = enum.auto()  # an aggregate over all pairs
    CENTROID = enum.auto()  # the proximity of the mean vectors
    MEMBER = enum.auto()  # the proximity of the medoids or median centers
    SHAPE = enum.auto()  # the distance to a shape fitted to the set
    NEAREST = enum.auto()  # an aggregate of each row's proximity to its nearest member
    ENERGY = enum.auto()  # the average between two sets, relative to the averages within them


@dataclass(frozen=True, slots=True)
class SetRule:
    """One value of `how=`.

    `aggregation` is None if the family needs none, or if it depends on the measure's kind.
    """

    name: str
    family: RuleFamily
    aggregation: Aggregation | None = None
    is_point_rule: bool = True  # accepted by point_to_set
    is_set_rule: bool = True  # accepted by set_to_set and between_sets

    def uses_nearest_member(self, kind: str) -> bool:
        """Return whether the result depends on nearest members, under a measure of this `kind`."""
        return self.family is RuleFamily.NEAREST or self.aggregation == BEST[kind]

    def get_aggregation(self, kind: str) -> Aggregation:
        """Return the aggregation of an AGGREGATE or NEAREST rule for a measure of this `kind`."""
        return WORST[kind] if self.aggregation is None else self.aggregation


BEST = {"dissimilarity": Aggregation.MINIMUM, "similarity": Aggregation.MAXIMUM}
WORST = {"dissimilarity": Aggregation.MAXIMUM, "similarity": Aggregation.MINIMUM}

_RULES = (
    SetRule("min", RuleFamily.AGGREGATE, Aggregation.MINIMUM),
    SetRule("max", RuleFamily.AGGREGATE, Aggregation.MAXIMUM),
    SetRule("average", RuleFamily.AGGREGATE, Aggregation.AVERAGE),
    SetRule("centroid", RuleFamily.CENTROID),
    SetRule("medoid", RuleFamily.MEMBER),
    SetRule("median_center", RuleFamily.MEMBER),
    SetRule("ward", RuleFamily.CENTROID, is_point_rule=False),
    SetRule("hausdorff", RuleFamily.NEAREST, is_point_rule=False),
    SetRule("chamfer", RuleFamily.NEAREST, Aggregation.AVERAGE, is_point_rule=False),
    SetRule("energy", RuleFamily.ENERGY, is_point_rule=False),
    SetRule("hyperplane", RuleFamily.SHAPE, is_set_rule=False),
    SetRule("hypersphere", RuleFamily.SHAPE, is_set_rule=False),
    SetRule("mahalanobis", RuleFamily.SHAPE, is_set_rule=False),
)
POINT_RULES = {rule.name: rule for rule in _RULES if rule.is_point_rule}
SET_RULES = {rule.name: rule for rule in _RULES if rule.is_set_rule}
CENTER_RULES = {
    name: rule
    for name, rule in POINT_RULES.items()
    if rule.family in (RuleFamily.CENTROID, RuleFamily.MEMBER)
}
AGGREGATIONS = {
    name: rule.aggregation for name, rule in POINT_RULES.items() if rule.aggregation is not None
}


def get_rule(how: object, rules: Mapping[str, SetRule]) -> SetRule:
    """Return the rule named `how`, or raise a ValueError that lists the names in `rules`."""
    return rules[check_option(how, "how", rules)]
