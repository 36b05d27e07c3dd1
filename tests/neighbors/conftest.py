import pytest

from proxim._neighbors.segments import merging


@pytest.fixture
def small_segments(monkeypatch):
    """Let an Index keep segments of a few rows, so that small tables have several."""
    monkeypatch.setattr(merging, "_MIN_ROW_COUNT", 1)
