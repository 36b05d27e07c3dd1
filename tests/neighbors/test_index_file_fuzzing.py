"""A corrupted Index file gives a ValueError or a usable Index, in a bounded amount of memory.

Each file gets valid checksums after its mutation, so that the reader decodes it. For a longer
campaign, set PROXIM_FUZZ_CASES to the number of files per kind of table.
"""

import contextlib
import copy
import json
import os
import random
import tracemalloc

import numpy as np
import pytest

import proxim as px
from neighbors.index_cases import make_tables, take_rows
from neighbors.index_file_format import join_file, split_file
from proxim.measures._conversions import get_base_measure

CASE_COUNT = int(os.environ.get("PROXIM_FUZZ_CASES", 60))
MAX_ALLOCATED_BYTES = 20_000_000
TABLES = make_tables(12)
# A mutation can put any object in the rows, so the function must take all of them.
TABLES["objects"] = (
    TABLES["objects"][0],
    px.Custom(lambda a, b: float(repr(a) != repr(b)), objects=True, is_metric=True),
)
INTEGERS = [-(2**63), -1, 0, 1, 2, 3, 7, 64, 10**8, 2**31, 2**40, 2**63 - 1, 2**64]
STRINGS = [
    "", "a", "|b1", "|u1", "<i4", "<i8", "<u8", "<f2", "<f4", "<f8", "<c8", "<U0", "<U1", "|S8",
    "<U99999999", "<M8", "<M8[D]", "<m8[ns]", "C", "F", "Europe", "1e99999999", "skip", "mean",
    "pandas", "polars", "numeric", "nominal", "ordinal", "Euclidean", "Gower", "Hamming", "Jaccard",
    "Mahalanobis", "Precomputed", "Converted", "Custom",
]  # fmt: skip
OTHER_VALUES = [
    None, True, False, 0.5, -1e308, [], [[]], {"tuple": []}, {"dict": []}, {"float": ["nan"]},
    {"fraction": ["1e99999999"]}, {"array": ["<f8", [10**8, 0], "C", 0]},
    {"array": ["<i8", [], "C", 0]}, {"objects": [[10**8, 0], []]},
]  # fmt: skip


def list_positions(node):
    """Return the container and the key of every value below the JSON `node`."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [position for key in keys for position in [(node, key), *list_positions(node[key])]]


def mutate_document(text, rng):
    """Return the JSON `text` with one value replaced or deleted."""
    positions = list_positions(document := json.loads(text))
    if not positions:
        return text
    container, key = rng.choice(positions)
    value, (other_container, other_key) = container[key], rng.choice(positions)
    if (choice := rng.random()) < 0.1:
        del container[key]
    elif choice < 0.3:
        container[key] = copy.deepcopy(other_container[other_key])
    elif choice < 0.8 and type(value) is int:
        container[key] = rng.choice([value - 1, value + 1, rng.choice(INTEGERS)])
    elif choice < 0.8 and type(value) is str:
        container[key] = rng.choice(STRINGS)
    else:
        container[key] = rng.choice(rng.choice([INTEGERS, STRINGS, OTHER_VALUES]))
    return json.dumps(document).encode()


def mutate_bytes(data, rng):
    """Return `data` truncated, or with one bit or one aligned 64-bit word changed."""
    offset = rng.randrange(len(data) + 1)
    if (choice := rng.random()) < 0.1 or offset == len(data):
        return data[:offset]
    if choice < 0.6:
        return data[:offset] + bytes([data[offset] ^ 1 << rng.randrange(8)]) + data[offset + 1 :]
    offset -= offset % 8
    word = (rng.choice(INTEGERS) % 2**64).to_bytes(8, "little")
    return data[:offset] + word + data[offset + 8 :]


def corrupt_file(data, rng):
    sections = list(split_file(data))  # the header, the rows document and the arrays
    for _ in range(document_mutation_count := rng.choice([0, 1, 1, 1, 2])):
        section = rng.choice([0, 1, 1])
        sections[section] = mutate_document(sections[section], rng)
    if not document_mutation_count:
        section = rng.choice([0, 1, 2, 2, 2])
        sections[section] = mutate_bytes(sections[section], rng)
    return join_file(*sections)


def use_index(index, queries):
    """Call each method. The stored rows are first read by a search, which may reject them."""
    indices = index.indices
    assert len(indices) == len(index) and repr(index)
    with contextlib.suppress(ValueError):
        if index.next_index < 1000:  # without queries, the result has next_index rows
            assert np.isin(index.nearest(k=1).indices, [*indices, index.next_index]).all()
    # The mutation may have changed the columns or their types, so that the queries do not match.
    with contextlib.suppress(ValueError, TypeError):
        result = index.nearest(queries, 2)
        assert np.isin(result.indices, [*indices, index.next_index]).all()
        assert np.isin(index.within(queries, threshold=0.5).indices, indices).all()
        result.to_frame()
        index.add(queries)
        index.remove(indices[:1])
        index.nearest(queries, 2)
        index.__getstate__()


@pytest.fixture
def traced_memory():
    tracemalloc.start()
    yield
    tracemalloc.stop()


def check_file(path, is_mapped, function, queries):
    """Return whether the file at `path` loads."""
    try:
        index = px.Index.load(path, mmap=is_mapped, function=function)
    except ValueError:
        return False
    use_index(index, queries)
    return True


@pytest.mark.parametrize("kind", TABLES)
def test_corrupted_file_raises_or_is_usable(kind, tmp_path, request):
    table, measure = TABLES[kind]
    index, queries = px.Index(table, measure), take_rows(table, range(2))
    function = getattr(get_base_measure(index.measure), "function", None)
    files = []
    for removed in ([], [1, 11]):
        index.remove(removed)
        index.save(path := tmp_path / f"valid_{len(files)}")
        assert check_file(path, False, function, queries)  # also imports the modules for a file
        files.append(path.read_bytes())
    request.getfixturevalue("traced_memory")
    loaded_count = 0
    for seed in range(CASE_COUNT):
        rng = random.Random(f"{kind} {seed}")
        (path := tmp_path / str(seed)).write_bytes(corrupt_file(rng.choice(files), rng))
        tracemalloc.reset_peak()
        loaded_count += check_file(path, rng.random() < 0.5, function, queries)
        assert tracemalloc.get_traced_memory()[1] < MAX_ALLOCATED_BYTES, path
    assert 0 < loaded_count < CASE_COUNT
