"""Writes a snapshot to a file, and reads one back. A user's function is not stored."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from proxim._neighbors.index_file.container import Container, write_container
from proxim._neighbors.index_file.validation import check_rows, check_snapshot
from proxim._neighbors.index_file.values import Encoder, decode_document
from proxim._neighbors.segments.snapshot import Snapshot
from proxim._utils.serialization import FORMAT_VERSIONS
from proxim.measures._base import CLASSES, Measure, get_stored_class, restore
from proxim.measures._conversions import Converted, get_base_measure
from proxim.measures._custom import Custom

# The errors that a document of the wrong structure causes
_DECODING_ERRORS = (
    ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError,
)  # fmt: skip


def _read_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a Path, not {path!r:.60}; pickle takes streams")
    return Path(path)


def save_snapshot(snapshot: Snapshot, path: Any) -> None:
    path, state = _read_path(path), snapshot.to_state()
    measure = state.pop("measure")
    header = {"measure": _describe_measure(measure), "function": _get_function_name(measure)}
    if isinstance(state["rows"], list):
        state["rows"] = list(map(_clear_missing_objects, state["rows"]))
    encoder = Encoder()
    documents = encoder.encode_document(header), encoder.encode_document(state)
    write_container(path, *documents, encoder.buffers)


def _clear_missing_objects(column: dict[str, Any]) -> dict[str, Any]:
    """Return the stored `column` with None for each library's own marker of a missing object."""
    if column["values"].dtype != object:
        return column
    return column | {"values": np.where(column["gaps"], np.array(None), column["values"])}


def _get_function_name(measure: Measure) -> str | None:
    base = get_base_measure(measure)
    return base._get_repr_parameters()["function"] if isinstance(base, Custom) else None


def _describe_measure(measure: Measure) -> list[Any]:
    """Return the arguments of `restore`, without a user's function."""
    if not isinstance(name := get_stored_class(type(measure)), str):
        raise TypeError(
            f"save cannot store the measure's class {name.__name__} without storing code; use "
            "Custom(function), or pickle the Index"
        )
    parameters = {key: value for key, value in measure._state.items() if key != "function"}
    if isinstance(measure, Converted):
        parameters["measure"] = _describe_measure(measure.measure)
    return [FORMAT_VERSIONS["measure"], name, parameters]


def _restore_measure(description: list[Any], function: Any) -> Measure:
    """Invert `_describe_measure`. The file can select only among proxim's own classes."""
    version, name, parameters = description
    if name not in CLASSES or get_stored_class(CLASSES[name]) != name:
        raise ValueError(f"this release has no measure {name!r}")
    if CLASSES[name] is Converted:
        parameters["measure"] = _restore_measure(parameters["measure"], function)
    elif CLASSES[name] is Custom:
        parameters["function"] = function
    return restore(version, name, parameters)


class IndexFile:
    """An open file of `save_snapshot`. Only its `measure` has been read."""

    def __init__(self, path: Any, is_mapped: bool, function: Any) -> None:
        self._container = Container(_read_path(path), is_mapped)
        self.size = self._container.size
        with self._report_invalid_contents():
            header = decode_document(self._container.header, np.empty(0, np.uint8))
            description, function_name = header["measure"], header["function"]
        if function_name is not None and function is None:
            raise ValueError(
                f"the Index in {str(path)!r} compares rows with the function {function_name}, and "
                "the file holds no code; pass it as Index.load(path, function=...)"
            )
        if function is not None:
            if function_name is None:
                raise ValueError(
                    f"function is given, but the measure in {str(path)!r} is not Custom; omit it"
                )
            Custom(function)  # validates the argument
        with self._report_invalid_contents():
            self.measure = _restore_measure(description, function)
            if statistics := self.measure._get_unfitted_statistics():
                raise ValueError(f"the measure lacks its fitted {', '.join(statistics)}")

    def read_snapshot(self) -> Snapshot:
        """Verify the checksum of the rows, and return them unprepared."""
        text, data = self._container.read_body()
        with self._report_invalid_contents():
            state = decode_document(text, data)
            check_rows(state["rows"])
            snapshot = Snapshot.from_state(state | {"measure": self.measure})
            check_snapshot(snapshot, state["row_indices"])
        return snapshot

    @contextlib.contextmanager
    def _report_invalid_contents(self) -> Iterator[None]:
        """Convert an error in contents that passed their checksum to one that names the file."""
        try:
            yield
        except _DECODING_ERRORS as error:
            raise ValueError(
                f"the Index file {str(self._container.path)!r} has invalid or unsupported "
                f"contents ({type(error).__name__}: {error}); save the Index again"
            ) from error
