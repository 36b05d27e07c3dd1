"""Benchmarks of the overhead of the C API, Numba, cdist and Dask over a direct call."""

import importlib
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dask.array as da
import numba
import numpy as np
import pyximport
from data import make_row_sets
from harness import Job

import proxim as px
from proxim.numba import pair_function, pairwise_function


def make_interface_jobs(threads: int) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as build_directory:
        setup_arguments = {"include_dirs": [px.get_include(), str(Path(px.__file__).parent.parent)]}
        pyximport.install(build_dir=build_directory, setup_args=setup_arguments)
        c_api_calls = importlib.import_module("c_api_calls")
    measure = px.Euclidean()

    X, Y = make_row_sets(2000, 2000, 32)
    one_thread = {"direct": partial(px.pairwise, X, Y, measure, workers=1)}
    yield Job(
        "C API, one block", None, partial(c_api_calls.compute_block, X, Y, measure), one_thread
    )
    yield Job("Numba, one block", None, partial(pairwise_function(measure), X, Y), one_thread)
    yield Job(
        "drop-in cdist",
        None,
        partial(px.distance.cdist, X, Y),
        {"direct": partial(px.pairwise, X, Y)},
    )

    distance = pair_function(measure)

    @numba.njit
    def compute_pairs(X, Y):
        out = np.empty(len(X))
        for i in range(len(X)):
            out[i] = distance(X[i], Y[i])
        return out

    paired = {"direct, paired": partial(px.paired, X, Y, measure, workers=1)}
    yield Job(
        "C API, 2,000 single pairs", None, partial(c_api_calls.compute_pairs, X, Y, measure), paired
    )
    yield Job("Numba, 2,000 single pairs", None, partial(compute_pairs, X, Y), paired)

    A, B = make_row_sets(8000, 100_000, 32)
    chunked = da.from_array(A, (4000, -1)), da.from_array(B, (50_000, -1))
    yield Job(
        "Dask, 10 nearest, 8,000 in 100,000 x 32, 2 x 2 chunks",
        None,
        lambda: px.dask.nearest(*chunked, k=10).values.compute(
            scheduler="threads", num_workers=threads
        ),
        {"direct": lambda: px.nearest(A, B, k=10, workers=threads).values},
    )
