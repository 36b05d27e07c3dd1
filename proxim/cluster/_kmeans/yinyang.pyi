from typing import Any

from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler
from proxim.cluster._kmeans.point_codes import PointCodes

GROUP_ALIGNMENT: int

class YinyangBounds:
    def __init__(
        self,
        points: EncodedDataset,
        tolerances: Array,
        errors: dict[str, Any],
        slot_labels: Array,
        group_size: int,
        point_codes: PointCodes | None,
    ) -> None: ...
    def assign_points(
        self,
        centers: EncodedDataset,
        center_shifts: Array,
        gaps: Array,
        center_codes: PointCodes | None,
        scheduler: Scheduler,
    ) -> Array: ...
