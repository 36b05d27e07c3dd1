"""Pickles the measures that have `clip`, with their values for rows beyond the fitted ranges.

It ran under 0.2.0 as `python make_range_samples.py format_2_ranges.pickle`, and then for
format_3_ranges.pickle. Never replace those files: they prove that users' pickles still load.
"""

import inspect
import pickle
import sys

from make_samples import compute_sample_output

import proxim as px

TRAINING = {"a": [0, 5, 10], "b": [0, 1, 4], "c": [0, 2, 8]}
QUERIES = {"a": [1, 14, 25], "b": [1, 1, 2], "c": [3, 3, 4]}


def make_samples():
    for cls in (px.Gower, px.GowerSimilarity, px.LogRange):
        has_clip = "clip" in inspect.signature(cls).parameters
        for options in [{}, {"clip": True}] if has_clip else [{}]:
            measure = cls.fit(TRAINING, **options)
            yield measure
            yield px.Index(TRAINING, cls(**options))
            yield (
                px.to_dissimilarity(measure)
                if measure.kind == "similarity"
                else px.to_similarity(measure)
            )


if __name__ == "__main__":
    with open(sys.argv[1], "xb") as file:
        pickle.dump(
            [
                (sample, QUERIES, compute_sample_output(sample, QUERIES).tolist())
                for sample in make_samples()
            ],
            file,
            4,
        )
