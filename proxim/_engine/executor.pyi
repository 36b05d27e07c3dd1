from proxim._engine.planner import PlanDescription
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

class PlannedJob:
    @property
    def plan(self) -> PlanDescription: ...
    def run(self) -> None: ...

def check_rows(x: EncodedDataset, y: EncodedDataset, scheduler: Scheduler) -> None: ...
