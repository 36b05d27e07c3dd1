"""Detects numbers and dates that a file reader has left as text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from operator import not_

_MAX_MISMATCH_FRACTION = 1 / 4
_MIN_CODE_DIGITS = 5
_PREFIX_MARGIN = 1.1  # lets a prefix with a few matches or repeats still exceed the limit

_INTEGER = re.compile(r"[+-]?\d+")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_NUMBER = re.compile(
    r"""
    [-+\u2212(<>~'$\u00a3\u00a5\u20ac\u20b9\s]*  # signs, bounds and currencies
    (\d+ | \d{1,3} ([,.'\u2019\s]\d{2,3})* [,.'\u2019\s]\d{3} | (?=[.,]\d))  # groups of digits
    ([.,]\d*)? (e[-+]?\d+)?
    [-)%$\u00a3\u00a5\u20ac\u20b9\s]*
    """,
    re.IGNORECASE | re.VERBOSE,
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_TIME = r"\d\d?:\d\d (:\d\d ([.,]\d+)?)? (\s?[ap]m)? (\s?(z|utc|gmt|[-+]\d\d(:?\d\d)?))?"
_DATE = re.compile(
    rf"""
    ( \d{{4}} [-/.] \d\d? [-/.] \d\d?
    | (19|20)\d\d - (0\d|1[012])
    | \d\d? [-/] \d\d? [-/] (\d\d){{1,2}}
    | \d\d? \. \d\d? \. \d{{4}} | \d\d \. \d\d \. \d\d
    | ([a-z]+,\s)? \d\d? (st|nd|rd|th|\.)? [-/\s]? {_MONTH} ,? [-/\s]? (\d\d){{1,2}}
    | ([a-z]+,\s)? {_MONTH} \s (\d\d? (st|nd|rd|th)? ,? \s)? \d{{4}}
    ) ((t|,?\s) {_TIME})?
    | {_TIME}
    """,
    re.IGNORECASE | re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    r"[\W_]* | \#?n[/.]?a\.? | <na> | \\n | na[nt] | null | none | missing | unknown | \#\S+[!?]",
    re.IGNORECASE | re.VERBOSE,
)
_ANY_PATTERN = re.compile(
    "|".join(pattern.pattern for pattern in (_NUMBER, _DATE, _PLACEHOLDER)),
    re.IGNORECASE | re.VERBOSE,
)


def detect_unparsed_text(cells: Iterable[str]) -> tuple[str, str] | None:
    """Return "numbers" or "dates", and an example, if most `cells` are such text; else None.

    Placeholders such as "?" are not counted as mismatches. Integers are treated as codes if one
    has a leading zero, if all have 5 or more digits, or if at most two are distinct.
    """
    cells = list(cells)
    if _has_mismatching_prefix(cells):
        return None
    counts = Counter(cells)
    if all(map(_INTEGER.fullmatch, counts)) and _are_codes(counts):
        return None
    for content, pattern in (("numbers", _NUMBER), ("dates", _DATE)):
        if _is_mostly_matched(counts, pattern):
            mismatches = [cell for cell in counts if not pattern.fullmatch(cell.strip())]
            return content, mismatches[0] if mismatches else min(counts, key=_score_plain_number)
    return None


def _are_codes(integers: Collection[str]) -> bool:
    digits = [integer.lstrip("+-") for integer in integers]
    has_leading_zero = any(len(cell) > 1 and cell[0] == "0" for cell in digits)
    return len(digits) <= 2 or has_leading_zero or min(map(len, digits)) >= _MIN_CODE_DIGITS


def _has_mismatching_prefix(cells: list[str]) -> bool:
    """Return whether a prefix of `cells` has too many distinct mismatches for any pattern."""
    max_mismatches = len(cells) * _MAX_MISMATCH_FRACTION
    prefix = dict.fromkeys(cells[: int(_PREFIX_MARGIN * max_mismatches) + 1])
    return (
        len(prefix) > max_mismatches
        and sum(map(not_, map(_ANY_PATTERN.fullmatch, map(str.strip, prefix)))) > max_mismatches
    )


def _is_mostly_matched(counts: Counter[str], pattern: re.Pattern[str]) -> bool:
    """Return whether `pattern` matches most rows, or most distinct cells, of `counts`."""
    max_mismatched_cells = len(counts) * _MAX_MISMATCH_FRACTION
    max_mismatched_rows = counts.total() * _MAX_MISMATCH_FRACTION
    matched_cells = matched_rows = mismatched_cells = mismatched_rows = 0
    for cell, row_count in counts.items():
        if pattern.fullmatch(cell.strip()):
            matched_cells, matched_rows = matched_cells + 1, matched_rows + row_count
        elif not _PLACEHOLDER.fullmatch(cell.strip()):
            mismatched_cells, mismatched_rows = mismatched_cells + 1, mismatched_rows + row_count
            if mismatched_cells > max_mismatched_cells and mismatched_rows > max_mismatched_rows:
                return False
    are_mismatches_rare = (
        mismatched_cells <= (matched_cells + mismatched_cells) * _MAX_MISMATCH_FRACTION
        or mismatched_rows <= (matched_rows + mismatched_rows) * _MAX_MISMATCH_FRACTION
    )
    return matched_cells > 0 and are_mismatches_rare


def _score_plain_number(cell: str) -> int:
    return bool(_PLAIN_NUMBER.fullmatch(cell)) + bool(_INTEGER.fullmatch(cell))
