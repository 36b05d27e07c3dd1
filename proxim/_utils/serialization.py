"""The stored formats: their version numbers, and every migration from an older one.

A pickle names only public modules, and holds its state under keys that are declared for each
class. Renaming a private module, class or attribute therefore changes no format. A change of
format needs a new version number, a migration here, and a new sample in tests/stored.
"""

import gc
import math
import pickle
import sys
from collections.abc import Callable, Collection, Mapping
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

ClassT = TypeVar("ClassT", bound=type)
State = dict[str, Any]

# The current format version of each kind of object.
FORMAT_VERSIONS = {
    "measure": 3,  # 1 stored a user's class by name; 2 clipped to the fitted ranges by default
    "index": 4,  # 1 and 2 lack some keys; 1 to 3 have no removed rows and no objects
    "index file": 1,  # the layout of the file of Index.save, which holds the state of an "index"
    "bits": 2,  # 1 was a call of the constructor
    "transform": 1,
    "shape": 1,
    "result": 1,  # release 0.2.0 stored the attribute dictionary, without a version
}


def check_format_version(version: int, kind: str, class_name: str) -> None:
    """Raise a ValueError if `version` is newer than this release's format for `kind`."""
    if version > FORMAT_VERSIONS[kind]:
        raise ValueError(f"this {class_name} was pickled in format {version}; upgrade proxim")


def register_pickle_path(public_path: str) -> Callable[[ClassT], ClassT]:
    """Return a class decorator that makes pickles refer to the class as `public_path`."""

    def set_public_path(cls: ClassT) -> ClassT:
        cls.__module__, _, cls.__qualname__ = public_path.rpartition(".")
        return cls

    return set_public_path


class StoredField(NamedTuple):
    """An attribute of a result, with the conversions to and from its stored value."""

    attribute: str
    encode: Callable[[Any], Any] = lambda value: value
    decode: Callable[[Any], Any] = lambda value: value


def register_result_format(
    public_path: str, /, **attributes: str | StoredField
) -> Callable[[ClassT], ClassT]:
    """Return a class decorator that defines the stored format of a dataclass or named tuple.

    Each keyword is a stored key, which never changes. Its value names the attribute.
    """
    fields = {
        key: StoredField(field) if isinstance(field, str) else field
        for key, field in attributes.items()
    }

    def decode_state(state: State) -> State:
        return {fields[key].attribute: fields[key].decode(value) for key, value in state.items()}

    def reduce_result(result: Any) -> tuple[Any, ...]:
        state = {
            key: field.encode(getattr(result, field.attribute)) for key, field in fields.items()
        }
        return type(result)._restore, (FORMAT_VERSIONS["result"], state)

    def _restore(cls: Any, version: int, state: State) -> Any:  # pickles reference this name
        check_format_version(version, "result", cls.__name__)
        values = decode_state(state)
        result = cls.__new__(cls, *[values.pop(name) for name in getattr(cls, "_fields", ())])
        if values:
            vars(result).update(values)
        return result

    def set_unversioned_state(result: Any, state: State) -> None:
        vars(result).update(decode_state(migrate_result_state(state)))

    def define_format(cls: Any) -> Any:
        cls.__reduce__, cls.__setstate__ = reduce_result, set_unversioned_state
        cls._restore = classmethod(_restore)
        return register_pickle_path(public_path)(cls)

    return define_format


# Migrations of measures

_CLIPPING_MEASURES = frozenset({"Gower", "GowerSimilarity", "LogRange"})


def migrate_measure_parameters(
    version: int, stored_names: Collection[str], parameters: State
) -> State:
    """Return the `parameters` of a measure converted from format `version` to the current one.

    `stored_names` holds the stored names of the measure's class and of its base classes.
    """
    if version < 3 and not _CLIPPING_MEASURES.isdisjoint(stored_names):
        return {"clip": True} | parameters
    return parameters


# Migrations of indexes and bits

_INDEX_DEFAULTS = {
    "labels": None,
    "library": None,
    "is_longitude_first": False,
    "is_counter": False,
    "row_indices": None,
    "next_index": None,
}
_FULL_TURNS = {"degrees": 360.0, "radians": 2 * math.pi}
_COLUMN_DEFAULTS = {"is_zoned": None}  # release 0.1 did not store this key


def migrate_index_state(state: State) -> State:
    """Return the `state` of an Index with all current keys, and with rows that are still valid."""
    check_format_version(state["format"], "index", "Index")
    if isinstance(rows := state["rows"], list):
        rows = [_COLUMN_DEFAULTS | column for column in rows]
    measure = state["measure"]
    while measure._stored_name == "Converted":
        measure = measure.measure
    if measure.domain == "places":
        rows = _migrate_longitudes(rows, _FULL_TURNS[measure.angles])
    return _INDEX_DEFAULTS | state | {"rows": rows}


def _migrate_longitudes(rows: Any, full_turn: float) -> Any:
    """Reduce the longitudes beyond `full_turn`, which release 0.2.0 accepted, in stored `rows`."""

    def reduce_values(values: Any, is_longitude: Any) -> Any:
        limit = float(np.float32(full_turn))  # GreatCircle accepts a turn rounded to float32
        is_beyond = is_longitude & ((values > limit) | (values < -limit))
        if not is_beyond.any():
            return values
        reduced = np.where(is_beyond, values.astype(np.float64) % full_turn, values)
        return reduced.astype(values.dtype) if values.dtype.kind == "f" else reduced

    if isinstance(rows, list):
        latitudes, longitudes = rows
        return [latitudes, longitudes | {"values": reduce_values(longitudes["values"], True)}]
    if isinstance(rows, dict):
        values = reduce_values(rows["values"], rows["indices"] == 1)
        is_widened = values is not rows["values"] and np.dtype(rows["dtype"]).kind != "f"
        return rows | {"values": values, "dtype": "f8" if is_widened else rows["dtype"]}
    return reduce_values(rows, np.array([False, True])) if isinstance(rows, np.ndarray) else rows


def is_unpickling_format_1_bits(packed: Any, n_bits: int) -> bool:
    """Return whether the arguments `packed` and `n_bits` of Bits come from a pickle in format 1.

    Release 0.1 left the padding bits set. Its pickles make the same constructor call as a user, and
    the unpickler has no stack frame, but its memo holds the argument tuple. Searching the live
    unpicklers is slow, so call this only where the alternative is an error.
    """
    unpickler_types = (pickle.Unpickler, pickle._Unpickler)  # joblib subclasses _Unpickler
    return any(
        type(item) is tuple and len(item) == 2 and item[0] is packed and item[1] == n_bits
        for unpickler in gc.get_objects()
        if issubclass(type(unpickler), unpickler_types) and hasattr(unpickler, "memo")
        for item in unpickler.memo.copy().values()
    )


# Migrations of the results of release 0.2.0

_RESULT_KEYS_BY_FORMER_ATTRIBUTE = {
    "_origin": "origin",
    "_lines": "lines",
    "_subject": "subject",
    "_scope": "scope",
    "_edges": "edges",
    "_nodes": "nodes",
}

# By public module: the private modules under which release 0.2.0 pickled its classes. A MeasureInfo
# named the class of its measure.
FORMER_MODULES: Mapping[str, Mapping[str, str]] = {
    "proxim": {
        "proxim._axioms": "",
        "proxim._axioms._report": "AxiomReport Violation",
        "proxim._preprocessing": "",
        "proxim._preprocessing.binning": "Discretized",
        "proxim._preprocessing.incomplete": "Complete",
        "proxim._preprocessing.scaling": "Standardized",
        "proxim._run": "",
        "proxim._run.neighbors": "Nearest Neighbors Within _Origin",
        "proxim._sets": "",
        "proxim._sets.centers": "Center",
        "proxim.measures._binary": "Dice DiceSimilarity Jaccard JaccardSimilarity RogersTanimoto "
        "RussellRao SokalSneath TverskySimilarity Yule",
        "proxim.measures._counts": "Aitchison ChiSquare Hellinger KullbackLeibler Ruzicka "
        "RuzickaSimilarity Wasserstein",
        "proxim.measures._discrete": "DiscreteTanimotoDistance DiscreteTanimotoSimilarity Hamming "
        "HammingCount MatchingSimilarity",
        "proxim.measures._fuzzy": "FuzzySimilarity",
        "proxim.measures._gower": "Gower GowerSimilarity",
        "proxim.measures._minkowski": "Chebyshev Euclidean Manhattan Minkowski SqEuclidean",
        "proxim.measures._places": "GreatCircle",
        "proxim.measures._products": "Angular Correlation Cosine CosineSimilarity InnerProduct "
        "PearsonSimilarity Spearman SpearmanSimilarity TanimotoDistance TanimotoSimilarity",
        "proxim.measures._registry": "MeasureInfo",
        "proxim.measures._relative": "BrayCurtis Canberra Clark JensenShannon RelativeEuclidean "
        "RelativeEuclideanSimilarity",
        "proxim.measures._scaled": "LogRange Mahalanobis StandardizedEuclidean",
    },
    "proxim.cluster": {
        "proxim.cluster._discover": "Discovery",
        "proxim.cluster._kmedoids": "Partition",
        "proxim.cluster._sweep": "Sweep",
    },
}


class _FormerOrigin(NamedTuple):
    """The `_Origin` of release 0.2.0, whose fields have the names of the current stored keys."""

    library: str | None
    query_labels: Any
    reference_labels: Any
    reference_row_count: int | None


def migrate_result_state(attributes: State) -> State:
    """Return the `attributes` that release 0.2.0 pickled for a result under the current keys."""
    return {
        _RESULT_KEYS_BY_FORMER_ATTRIBUTE.get(name, name): (
            value._asdict() if isinstance(value, _FormerOrigin) else value
        )
        for name, value in attributes.items()
    }


def register_former_modules(public_module: str) -> None:
    """Make the classes of `public_module` importable from their modules in release 0.2.0.

    Call it at the end of `public_module`, which an unpickler imports before any of its submodules.
    A former module that has not been imported by then is assumed to be removed, and gets an alias.
    """
    classes = vars(sys.modules[public_module]) | {"_Origin": _FormerOrigin}
    for module_name, class_names in FORMER_MODULES[public_module].items():
        module = sys.modules.setdefault(module_name, ModuleType(module_name))
        vars(module).update({name: classes[name] for name in class_names.split()})
