"""The rows of an `Index`, as a log-structured merge tree.

A `Snapshot` (snapshot.py) is an immutable sequence of segments. A `Segment` (segment.py) holds a
run of rows, their prepared form, and a mask of those that have not been removed. `add` and `remove`
return a new snapshot that shares the unchanged segments. Adjacent segments are merged so that their
sizes fall geometrically (merging.py). There are therefore O(log n) of them, and each row is
prepared O(log n) times.

search.py searches every segment and merges the results, and labels.py maps row indices to labels.

Invariants:

- Row indices ascend within and across segments, so ties go to the lowest index.
- All segments have the same storage and dtypes, so a pair's value does not depend on its segment.
  The first segment has every value type of the others.
- All segments have the same columns, except that `Counter` rows may append keys to those of the
  previous segment.
- A segment without live rows is the only one.
"""
