"""Reports progress to the bar or callback that was passed as `progress=`."""

import threading
from typing import Any

Progress = Any  # True, a tqdm bar, or a callable (done, total)


class ProgressReporter:
    """Sums the pair counts of all threads, and reports them from the calling thread."""

    def __init__(self, progress: Progress) -> None:
        if not (progress is True or callable(progress) or hasattr(progress, "total")):
            raise TypeError(f"progress must be True, a tqdm bar or a callable, not {progress!r}")
        self._progress, self._owns_bar = progress, progress is True
        self._caller_thread = threading.get_ident()
        self._counts_by_thread: dict[int, int] = {}  # one writer per key, so no lock is needed
        self._displayed_count = self.total = 0

    def add_pairs(self, pair_count: int) -> None:
        thread = threading.get_ident()
        self._counts_by_thread[thread] = self._counts_by_thread.get(thread, 0) + pair_count
        if thread == self._caller_thread:
            self._report_count(min(sum(self._counts_by_thread.copy().values()), self.total))

    def close(self, is_done: bool) -> None:
        if is_done:
            self._report_count(self.total)
        if self._owns_bar and self._progress is not True:
            self._progress.close()

    def _report_count(self, done_count: int) -> None:
        if self._progress is True:
            from tqdm.auto import tqdm

            self._progress = tqdm(total=self.total, unit="pair", unit_scale=True)
        if hasattr(self._progress, "total"):
            is_reused = not self._displayed_count and getattr(self._progress, "n", None)
            if is_reused:  # The bar still shows the count of an earlier call.
                self._progress.reset()
            self._progress.total = self.total
            self._progress.update(done_count - self._displayed_count)
        else:
            self._progress(done_count, self.total)
        self._displayed_count = done_count
