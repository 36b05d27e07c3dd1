"""Distance over the surface of a sphere."""

import functools
import math
from collections.abc import Hashable
from typing import Unpack

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._engine.measure.kernel_spec import KernelSpec, Term
from proxim._kernels.interface import Fallback, Postprocess, RowTransform, Trait
from proxim._utils.validation import check_finite, check_option
from proxim.measures._base import MEASURE, Measure, Options
from proxim.measures._binding import Encoding
from proxim.measures._registry import PRESETS, register_measure

EARTH_RADIUS = 6371.0088  # the mean radius, in kilometres
_COORDINATE_NAMES = {
    "latitude": ("lat", "latitude"),
    "longitude": ("lon", "lng", "long", "longitude"),
}
_HALF_PI_HIGH = round(math.pi / 2 * 2**30) / 2**30
# Per unit: a right angle as a high and a low part, the radians per unit, and the maximum latitude;
# see _kernels/packing/geodesic.pxi. The rounding error of math.pi / 2 equals its cosine.
_ANGLE_CONSTANTS = {
    "degrees": (90, 0, math.pi / 180, 90),
    "radians": (
        _HALF_PI_HIGH,
        math.pi / 2 - _HALF_PI_HIGH + math.cos(math.pi / 2),
        1,
        float(np.float32(math.pi / 2)),
    ),
}


@register_measure()
class GreatCircle(Measure):
    """The distance over a sphere between rows of latitude and longitude; by default in kilometres.

    In a frame, the columns named lat or latitude and lon, lng, long or longitude are used, matched
    case-insensitively. `columns=(latitude, longitude)` gives other names. With `missing="skip"`,
    every distance to a point with a missing coordinate is undefined (NaN). A longitude outside
    [-360, 360] degrees raises ValueError.

    Parameters
    ----------
    radius
        The radius of the sphere, in the unit of the result.
    angles
        "degrees" or "radians". The name "haversine" stands for radians and a radius of 1.

    Examples
    --------
    >>> round(px.GreatCircle()([51.5, -0.125], [48.875, 2.375]), 3)
    341.827
    """

    formula = "radius * the angle between two places"
    domain = "places"
    bounds = (0, math.pi * EARTH_RADIUS)
    radius: float
    angles: str
    _axioms = MEASURE | {"triangle"}
    _takes_weights = False
    _policies = ("raise", "skip")
    _has_means = False
    _feature_count = 2

    def __init__(
        self, radius: float = EARTH_RADIUS, angles: str = "degrees", **options: Unpack[Options]
    ) -> None:
        if not 1e-100 <= check_finite(radius, "radius", positive=True) <= 1e100:
            raise ValueError(f"radius must be between 1e-100 and 1e100, not {radius}")
        self._set_parameters(
            radius=float(radius), angles=check_option(angles, "angles", _ANGLE_CONSTANTS)
        )
        vars(self)["bounds"] = (0, math.pi * self.radius)
        super().__init__(**options)

    def _parse_feature_parameters(self) -> None:
        if self.columns is not None and (len(self.columns) != 2 or len(set(self.columns)) != 2):
            raise ValueError(f"columns must name a latitude and a longitude, not {self.columns}")

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            (Term.SQUARED_DIFF,),
            Postprocess.ARC,
            Fallback.BY_TRANSFORM,
            traits=Trait.ALWAYS_DEFINED | Trait.RANKS_BY_DISTANCE,
            row_transform=RowTransform.ON_SPHERE,
            constants=(self.radius, *_ANGLE_CONSTANTS[self.angles]),
            feature_indices=np.array([0, 1, 1]),  # the row transform outputs three coordinates
        )

    def _align_columns(self, dataset: Dataset) -> Dataset:
        if dataset.names is None:
            if dataset.feature_count != 2:
                raise ValueError(
                    f"{dataset.label} has {dataset.feature_count} features, but GreatCircle needs "
                    "two: latitude, then longitude"
                )
            return dataset
        names = self.columns or tuple(_COORDINATE_NAMES)
        if dataset.names == names:
            return dataset
        indices = [
            self._find_coordinate(dataset, *expected)
            for expected in zip(names, _COORDINATE_NAMES, strict=True)
        ]
        return dataset.take_columns(
            indices, names=names, is_longitude_first=indices[1] < indices[0]
        )

    def _encode_operands(self, queries: Dataset, reference: Dataset) -> Encoding:
        for named, other in ((queries, reference), (reference, queries)):
            if named.is_longitude_first and other.names is None:
                raise ValueError(
                    f"{named.label} has its longitude first, and {other.label} has no column names "
                    "to say which comes first; name its columns, or put latitude first in both"
                )
        return super()._encode_operands(queries, reference)

    def _find_coordinate(self, dataset: Dataset, column_name: Hashable, coordinate: str) -> int:
        """Return the index of the one column of `dataset` that contains `coordinate`."""
        names, synonyms = dataset.names or (), _COORDINATE_NAMES[coordinate]
        is_explicit = self.columns is not None and column_name not in _COORDINATE_NAMES
        matches = [
            index
            for index, name in enumerate(names)
            if (name == column_name if is_explicit else str(name).casefold() in synonyms)
        ]
        if len(matches) > 1 and not is_explicit:  # Prefer "lon" to the ambiguous "long".
            matches = [
                index for index in matches if str(names[index]).casefold() != "long"
            ] or matches
        if len(matches) != 1:
            expected = " or ".join(map(repr, [column_name] if is_explicit else synonyms))
            raise ValueError(
                f"{dataset.label} has {len(matches) or 'no'} columns named {expected}, and "
                f"GreatCircle needs one as the {coordinate}; name the two in the measure, as in "
                "GreatCircle(columns=('y', 'x'))"
            )
        return matches[0]

    def _check_values(self, dataset: Dataset, values: Array) -> None:
        latitudes = values[:, 0].astype(float)
        for row in np.flatnonzero(np.abs(latitudes) > _ANGLE_CONSTANTS[self.angles][-1])[
            :1
        ].tolist():
            alternative = (
                "the coordinates are projected, and need Euclidean"
                if self.angles == "degrees"
                else "the angles are in degrees, and need 'great_circle'"
            )
            raise ValueError(
                f"{dataset.describe_cell(row, 0)} is {values[row, 0]}, a latitude beyond a pole in "
                f"{self.angles}; perhaps longitude comes first, and must be put second, "
                f"or {alternative}"
            )
        longitudes = np.abs(values[:, 1].astype(float))
        for row in np.flatnonzero(longitudes > 4 * _ANGLE_CONSTANTS[self.angles][-1])[:1].tolist():
            remedy = (
                "the angles are probably in degrees, and need 'great_circle'"
                if self.angles == "radians" and longitudes[row] <= 360
                else "if it marks a missing value, replace it with NaN and pass missing='skip'; "
                "otherwise reduce it modulo one turn"
            )
            raise ValueError(
                f"{dataset.describe_cell(row, 1)} is {values[row, 1]}, a longitude beyond one "
                f"turn in {self.angles}; {remedy}"
            )


PRESETS["haversine"] = functools.partial(GreatCircle, 1, "radians")
