"""Benchmarks of changing an Index and of opening its file, against rebuilding and unpickling it."""

import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from data import make_rows
from harness import Job
from numpy.typing import NDArray

import proxim as px

ROW_COUNT, BATCH_SIZE, BATCH_COUNT = 60_000, 100, 300


def search_each(index: px.Index, queries: NDArray, threads: int) -> list[NDArray]:
    return [index.nearest(query, 10, workers=threads).indices for query in queries]


def make_serving_jobs(threads: int) -> Iterator[Job]:
    rows = make_rows(ROW_COUNT + BATCH_SIZE * BATCH_COUNT, 384, "f4", "clustered")
    Y, batches, queries = rows[:ROW_COUNT], np.split(rows[ROW_COUNT:], BATCH_COUNT), rows[::3000]
    build_index = partial(px.Index, measure="cosine", workers=threads)
    size, index = f"an Index of {ROW_COUNT:,} x 384", build_index(Y)

    def add_batches(count: int) -> px.Index:
        changed = px.Index.__new__(px.Index)
        changed._set_contents(index._get_snapshot())  # shares the prepared rows, unlike a copy
        for batch in batches[:count]:
            changed.add(batch, workers=threads)
        return changed

    rebuild = {"a new Index": partial(build_index, rows[: ROW_COUNT + BATCH_SIZE])}
    yield Job(f"adding 100 rows to {size}", 100, partial(add_batches, 1), rebuild, tuple(rebuild))
    name = f"adding 100 rows {BATCH_COUNT} times to {size}, against once"
    yield Job(name, None, partial(add_batches, BATCH_COUNT), rebuild, tuple(rebuild))

    changed = add_batches(180)
    yield Job(
        f"10 nearest, {len(queries)} single queries in {size} after 180 additions",
        None,
        partial(search_each, changed, queries, threads),
        {"a new Index": partial(search_each, build_index(rows[: len(changed)]), queries, threads)},
    )

    with tempfile.TemporaryDirectory() as directory:
        index.save(path := Path(directory, "index.proxim"))
        (pickle_path := Path(directory, "index.pickle")).write_bytes(pickle.dumps(index))

        def unpickle_index() -> px.Index:
            with open(pickle_path, "rb") as file:
                return pickle.load(file)

        load_index = partial(px.Index.load, path)
        yield Job(f"opening {size}", 50, load_index, {"pickle": unpickle_index}, ("pickle",))
        yield Job(
            f"opening {size}, and its first query",
            None,
            lambda: search_each(load_index(), queries[:1], threads),
            {"pickle": lambda: search_each(unpickle_index(), queries[:1], threads)},
        )
