"""Common clustered datasets for the tests of pruned searches."""

import numpy as np

ROW_COUNT = 4500


def make_clustered_rows(rng, dtype, feature_count, style):
    """Return ROW_COUNT reference rows and 600 queries, clustered so that pruning is effective."""
    info, shape = np.finfo(dtype), (ROW_COUNT + 600, feature_count)
    spread = info.eps * 30 if style == "tight clusters" else 0.2
    rows = rng.normal(size=(150, feature_count))[rng.integers(0, 150, shape[0])]
    rows += spread * rng.normal(size=shape)
    if style == "duplicates":
        rows = rows[rng.integers(0, 400, shape[0])]
    elif style == "ties":
        rows = np.round(rows * 2)
    elif style == "outliers":
        rows[::97] *= 1e6
        rows[5::301, 0] = float(info.max) / 8
        rows[7::211] = 0
        rows[9::211] *= float(info.tiny)
    elif style == "offset":
        rows += 1.7e9 if dtype == "f8" else 4096
    elif style == "unequal scales":
        rows *= np.logspace(-4, 4, feature_count)
    elif style == "far queries":
        rows[ROW_COUNT:] *= 50
    elif style in ("huge", "large", "tiny", "small"):
        rows *= 2.0 ** (
            info.maxexp * {"huge": 0.95, "large": 0.3, "tiny": -1, "small": -0.3}[style]
        )
    return np.split(rows.astype(dtype), [ROW_COUNT])


DATA_STYLES = [
    "plain", "duplicates", "ties", "outliers", "offset", "unequal scales", "tight clusters",
    "far queries", "huge", "large", "tiny", "small",
]  # fmt: skip
