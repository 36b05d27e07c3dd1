"""Tests progress callbacks and progress bars."""

import io

import numpy as np
import pytest

import proxim as px

LABELS = np.arange(1200) % 3


PROGRESS_CALLS = {
    "pairwise": lambda X, **options: px.pairwise(X, **options),
    "condensed": lambda X, **options: px.pairwise(X, condensed=True, **options),
    "paired": lambda X, **options: px.paired(X, X, **options),
    "nearest": lambda X, **options: px.nearest(X, **options),
    "within": lambda X, **options: px.within(X, threshold=0.1, **options),
    "Index": lambda X, **options: px.Index(X).nearest(X, **options),
    "Index itself": lambda X, **options: px.Index(X, **options),
    "shape": lambda X, **options: px.Hypersphere.fit(X).distance(X, **options),
    **{
        f"center {how}": lambda X, how=how, **options: px.center(X, how=how, **options)
        for how in ("centroid", "medoid", "median_center")
    },
    **{
        f"point {how}": lambda X, how=how, **options: px.point_to_set(
            X, X, how=how, labels=LABELS, **options
        )
        for how in ("min", "centroid", "medoid", "hyperplane")
    },
    **{
        f"sets {how}": lambda X, how=how, **options: px.between_sets(X, LABELS, how=how, **options)
        for how in ("average", "ward", "median_center", "hausdorff", "chamfer")
    },
}


@pytest.mark.parametrize("call", PROGRESS_CALLS.values(), ids=PROGRESS_CALLS)
def test_progress_increases_monotonically_to_total(call, rng):
    X, reports = rng.random((1200, 8)), []
    call(X, workers=2, progress=lambda *report: reports.append(report))
    completed_counts, totals = zip(*reports, strict=True)
    assert list(completed_counts) == sorted(completed_counts)
    assert set(totals) == {completed_counts[-1]}
    assert completed_counts[-1] > 0


def test_progress_bar_reaches_total(rng, capsys):
    tqdm = pytest.importorskip("tqdm")
    X = rng.random((30, 2))
    with tqdm.tqdm(file=io.StringIO()) as bar:
        px.nearest(X, progress=bar)
        assert bar.n == bar.total == 900
    px.nearest(X, progress=True)
    assert "100%" in capsys.readouterr().err


def test_progress_callback_exception_propagates(rng):
    with pytest.raises(ZeroDivisionError):
        px.pairwise(rng.random((2000, 30)), workers=2, progress=lambda done, total: 1 / 0)
