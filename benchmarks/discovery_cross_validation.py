"""Cross-validates the selection constants of `discover`, leaving out one family of sets at a time.

python benchmarks/discovery_cross_validation.py DIRECTORY

Every set is scored under every setting of GRID, with its graph, candidates and statistics computed
once. A family is then scored under the setting that is best on all the other families: those of
DIRECTORY and the tuning tables of discovery_tables.py. A setting is eligible only if it gives one
cluster for enough generated single groups. All constants outside GRID keep their values.
"""

import argparse
import functools
import itertools
import re
from pathlib import Path
from unittest import mock

import discovery_data
import discovery_tables
import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.metrics import adjusted_rand_score

from proxim._utils.scheduler import Scheduler
from proxim.cluster._discover import hierarchy, region, selection
from proxim.cluster._discover.dequantization import dequantize_features
from proxim.cluster._discover.distances import ShiftedDistances
from proxim.cluster._discover.neighbor_graph import build_neighbor_graph
from proxim.cluster._nearly_empty import read_subset

# The last constant affects only `finalize_split`, so its values share one `split_regions`.
GRID = {
    (selection, "_NULL_DIP"): (0.8, 1.0, 1.2),
    (selection, "_DEEP_DIP"): (2.0, 2.5),
    (selection, "_DIP_WEIGHT"): (0.0, 0.04, 0.08),
    (region, "_RESOLUTION"): (0.3, 0.5, 0.7),
    (selection, "_MIN_STUDENT_DIMENSION"): (2.0, np.inf),
}
SETTINGS = list(itertools.product(*GRID.values()))
MODES = ["without the count", "given the count"]
SINGLE_GROUP_DRAW_COUNT, SINGLE_GROUP_FIRST_SEED = 6, 100
MIN_SINGLE_GROUP_RATE = 0.93


def memoize_function(function):
    """Return `function` with a cache that identifies an array argument by its bytes."""
    results = {}

    def call_function(*args, **kwargs):
        key = *(a.tobytes() if isinstance(a, np.ndarray) else a for a in args), *kwargs.items()
        if key not in results:
            results[key] = function(*args, **kwargs)
        return results[key]

    return call_function


def make_region_factory():
    """Return a replacement for `Region` on one graph, which computes each result once."""
    regions = {}

    def get_region(graph, nodes, forest, scheduler):
        if (key := nodes.tobytes()) not in regions:
            regions[key] = cached = region.Region(graph, nodes, forest, scheduler)
            generate = cached.generate_candidates
            cached.generate_candidates = functools.cache(lambda count: list(generate(count)))
            for name in ("evaluate_labels", "compute_dips", "refine_by_student_mixture"):
                setattr(cached, name, memoize_function(getattr(cached, name)))
        return regions[key]

    return get_region


def build_graph(X, measure, scheduler):
    """Return the neighbor graph that `discover` builds under a distance, and each row's node."""
    subset = read_subset(X, measure, scheduler, "discover")
    unchanged = subset.problem, np.arange(len(subset.problem.x))
    problem, rows = dequantize_features(subset.problem, scheduler.workers) or unchanged
    graph, nodes = build_neighbor_graph(ShiftedDistances(problem, scheduler), scheduler)
    return graph, nodes[rows if subset.kept_rows is None else rows[subset.representatives]]


def score_settings(X, true_labels, measure):
    """Return the adjusted Rand indices of one set, of shape (SETTINGS, MODES)."""
    scheduler, is_scored = Scheduler(1), true_labels >= 0
    graph, nodes = build_graph(X, measure, scheduler)
    stages = graph, *hierarchy.merge_leaves(graph, scheduler)
    true_labels, nodes = true_labels[is_scored], nodes[is_scored]
    score_labels = memoize_function(lambda labels: adjusted_rand_score(true_labels, labels[nodes]))
    cluster_count, scores, splits = len(set(true_labels)), [], {}
    with mock.patch.object(hierarchy, "Region", make_region_factory()):
        for setting in SETTINGS:
            apply_setting(setting)
            if setting[:-1] not in splits:
                splits[setting[:-1]] = hierarchy.split_regions(*stages, scheduler)
            split = splits[setting[:-1]]
            if cluster_count == 1:
                scores.append([float(not split.labels.any()), 1.0])
                continue
            results = [
                hierarchy.finalize_split(*stages, split, count, scheduler)
                for count in (None, cluster_count)
            ]
            scores.append([score_labels(result.labels) for result in results])
    return np.array(scores)


def apply_setting(setting):
    for (module, name), value in zip(GRID, setting, strict=True):
        setattr(module, name, value)


def get_family(name):
    """Return the prefix that near copies share, such as "donut" for donut1 and donutcurves."""
    return re.match(r"\d*[a-z]*", name.lower())[0][:5]


def select_setting(scores, kinds, is_eligible):
    """Return the index of the eligible setting with the best mean over the kinds and the modes."""
    means = np.mean([scores[kinds == kind].mean(axis=(0, 2)) for kind in np.unique(kinds)], axis=0)
    return np.where(is_eligible, means, -np.inf).argmax()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds .npz sets, as for discovery.py")
    parser.add_argument("--cache", help="a directory for the scores; clear it after a code change")
    options = parser.parse_args()
    current_index = SETTINGS.index(tuple(getattr(module, name) for module, name in GRID))
    score_case = Memory(options.cache, verbose=0).cache(score_settings)
    generated_cases = discovery_data.generate_cases(
        SINGLE_GROUP_DRAW_COUNT, SINGLE_GROUP_FIRST_SEED, ["one group"]
    )
    single_group_rates = np.mean([score_case(*case)[:, 0] for *_, case in generated_cases], axis=0)
    is_eligible = single_group_rates >= MIN_SINGLE_GROUP_RATE
    kinds, names, cases = zip(
        *discovery_tables.load_directory_cases(options.directory),
        *discovery_tables.load_real_cases("tuning"),
        strict=True,
    )
    kinds, families = np.array(kinds), np.array([get_family(name) for name in names])
    scores = np.array([score_case(*case) for case in cases])
    held_out_scores = np.empty((len(cases), len(MODES)))
    for family in np.unique(families):
        is_training = families != family
        index = select_setting(scores[is_training], kinds[is_training], is_eligible)
        held_out_scores[~is_training] = scores[~is_training, index]
    means = pd.DataFrame(held_out_scores, columns=MODES).groupby(kinds).mean().round(3)
    print(f"Cross-validated over {len(set(families))} families\n{means}")
    best_index = select_setting(scores, kinds, is_eligible)
    for title, index in (("Best on all families", best_index), ("Current", current_index)):
        values = {name: value for (_, name), value in zip(GRID, SETTINGS[index], strict=True)}
        means = pd.DataFrame(scores[:, index], columns=MODES).groupby(kinds).mean().round(3)
        print(f"\n{title}: {values}\n{means}\nSingle groups: {single_group_rates[index]:.3f}")


if __name__ == "__main__":
    main()
