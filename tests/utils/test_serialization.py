"""Pickles written by earlier versions load and reproduce their stored values."""

import inspect
import io
import pickle
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_same
from stored.make_results import compute_results, describe_value
from stored.make_samples import compute_sample_output, make_samples

import proxim as px
from proxim._utils.serialization import FORMAT_VERSIONS

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
STORED_SAMPLES = sorted(STORED_DIRECTORY.glob("*.pickle"))
STORED_RESULTS = sorted(STORED_DIRECTORY.glob("results/*.pickle"))

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.mark.parametrize("path", STORED_SAMPLES, ids=lambda path: path.stem)
def test_stored_samples_reproduce_their_values(path):
    for sample, rows, values in pickle.loads(path.read_bytes()):
        np.testing.assert_allclose(
            compute_sample_output(sample, rows), values, 1e-12, 1e-12, err_msg=repr(sample)
        )


def test_indexes_of_formerly_valid_rows_keep_their_results():
    path = STORED_DIRECTORY / "formerly_valid" / "indexes.pickle"
    for index, queries, results in pickle.loads(path.read_bytes()):
        for X, (values, indices) in zip((queries, None), results, strict=True):
            actual = index.nearest(X, k=2)
            assert_same(actual.indices, indices)
            np.testing.assert_allclose(actual.values, values, 1e-12, err_msg=repr(index))


def assert_contains_description(actual, expected, path):
    """Compare two descriptions. `actual` may have attributes that a later release added."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert_contains_description(actual[key], item, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, item in enumerate(expected):
            assert_contains_description(actual[index], item, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-12, abs=1e-12, nan_ok=True), path
    else:
        assert actual == expected, path


@pytest.mark.parametrize("path", STORED_RESULTS, ids=lambda path: path.stem)
def test_stored_results_keep_their_contents(path):
    for result, rows, expected in pickle.loads(path.read_bytes()):
        assert_contains_description(describe_value(result, rows), expected, type(result).__name__)


def find_annotated_classes(annotation):
    if arguments := typing.get_args(annotation):
        return set().union(*map(find_annotated_classes, arguments))
    is_proxim_class = inspect.isclass(annotation) and annotation.__module__.startswith("proxim")
    return {annotation} if is_proxim_class else set()


def find_public_classes():
    """Return the exported classes, those that public calls return, and the public measures."""
    modules = (px, px.cluster, px.sklearn, px.stats)
    exports = [getattr(module, name) for module in modules for name in module.__all__]
    classes = set(filter(inspect.isclass, exports))
    functions = list(filter(inspect.isfunction, exports))
    for cls in classes:
        methods = inspect.getmembers(cls, inspect.isfunction)
        functions += [method for name, method in methods if name[0] != "_" or name[-1] == "_"]
    for function in functions:
        classes |= find_annotated_classes(function.__annotations__.get("return"))
    pending = [px.Measure]
    while pending:
        pending += (cls := pending.pop()).__subclasses__()
        is_public = cls.__module__.startswith("proxim") and cls.__name__[0] != "_"
        if is_public and not cls.__subclasses__():
            classes.add(cls)
    return classes - {px.Measure}


class ClassRecordingPickler(pickle.Pickler):
    def __init__(self):
        super().__init__(io.BytesIO())
        self.classes = set()

    def reducer_override(self, value):
        self.classes.add(type(value))
        return NotImplemented


def test_every_public_class_has_a_stored_sample():
    pickler = ClassRecordingPickler()
    for path in STORED_DIRECTORY.rglob("*.pickle"):
        pickler.dump(pickle.loads(path.read_bytes()))
    public_classes = find_public_classes()
    assert {px.Nearest, px.Gower, type(px.standardize([[0], [1]]))} <= public_classes
    assert not public_classes - pickler.classes


class PublicNameUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("proxim") or "._" not in module
        return super().find_class(module, name)


def test_round_trip_is_exact_and_uses_public_modules():
    for sample, rows in make_samples():
        restored = PublicNameUnpickler(io.BytesIO(pickle.dumps(sample))).load()
        assert repr(restored) == repr(sample)
        assert_same(compute_sample_output(restored, rows), compute_sample_output(sample, rows))


def test_result_round_trip_uses_public_modules():
    for result, rows in compute_results():
        restored = PublicNameUnpickler(io.BytesIO(pickle.dumps(result))).load()
        assert type(restored) is type(result)
        assert_contains_description(
            describe_value(restored, rows), describe_value(result, rows), type(result).__name__
        )


def test_measure_infos_round_trip():
    infos = px.list_measures()
    assert PublicNameUnpickler(io.BytesIO(pickle.dumps(infos))).load() == infos


@pytest.mark.parametrize(
    "path", sorted(STORED_DIRECTORY.rglob("*.pickle")), ids=lambda path: "/".join(path.parts[-2:])
)
def test_stored_samples_load_before_proxim_is_imported(path):
    code = "import pickle, sys; assert pickle.loads(sys.stdin.buffer.read())"
    subprocess.run([sys.executable, "-c", code], input=path.read_bytes(), check=True)


@pytest.mark.parametrize(
    "former_path",
    [
        "proxim._run.neighbors.Nearest",
        "proxim.measures._places.GreatCircle",
        "proxim.cluster._discover.Discovery",
        "proxim.cluster._kmedoids.Partition",
    ],
)
def test_legacy_module_path_resolves_in_fresh_process(former_path):
    module, _, name = former_path.rpartition(".")
    data = f"c{module}\n{name}\n.".encode()
    code = f"import pickle; assert pickle.loads({data}).__name__ == {name!r}"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("kind", "sample"),
    [
        ("measure", px.Cosine()),
        ("index", px.Index([[1]])),
        ("bits", px.Bits.pack([1, 0])),
        ("transform", px.Scaler([0], [1])),
        ("transform", px.Binner([[0]])),
        ("shape", px.Hyperplane([1])),
        ("result", px.nearest([[0], [1]])),
    ],
)
def test_newer_format_version_raises(kind, sample, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(FORMAT_VERSIONS, kind, 99)
        data = pickle.dumps(sample)
    with pytest.raises(ValueError, match="format 99; upgrade proxim"):
        pickle.loads(data)
