"""Regular expressions that classify cells, and the words that classify column names."""

import re
from typing import Literal

CellType = Literal["missing", "number", "date", "text"]

MISSING_TOKENS = frozenset(
    {"", "na", "n/a", "n/e", "n.a.", "#n/a", "#nv", "<na>", "nan", "null", "none", "missing"}
    | {"-", "--", "---", "–", "—", "?", "."}
)
GROUPING_MARKS = " \u00a0\u202f'’"


def _build_number_pattern(decimal_mark: str, thousands_mark: str) -> str:
    integer = rf"(?:[1-9][0-9]{{0,2}}(?:[{thousands_mark}{GROUPING_MARKS}][0-9]{{3}})+|[0-9]+)"
    return rf"[-+−]?(?:{integer}(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


NUMBER_PATTERNS = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}  # by decimal mark
NUMBER = re.compile("|".join(f"(?:{pattern})" for pattern in NUMBER_PATTERNS.values()))

MONTH_PATTERN = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d\d(?:\d\d)?|\d{4}[-/]\d\d|\d\d/\d{4}|\d{8}(?=[T ]\d)"
    rf"|\d\d?\.?[- ]?{MONTH_PATTERN}\.?[- ]?\d\d(?:\d\d)?|{MONTH_PATTERN}\.?[- ](?:\d\d?,? )?\d{{4}})"
)
_CLOCK = r"\d\d?(?::\d\d?){1,2}(?:\.\d+)?(?: ?[ap]m)?"
_ZONE = r"(?: ?\(?[a-z]{0,5}(?:/[a-z]{3,5})?(?:[-+]\d\d?(?::?\d\d)?)?\)?)"
_TIMESTAMP = rf"{_DAY}(?:(?:[T ,]+{_CLOCK}|[T ]\d{{2,6}}){_ZONE})?"
# An interval, "start - end" or ISO 8601's "start/end", counts as a date.
DATE = re.compile(rf"(?P<start>{_TIMESTAMP})(?:(?: [-–] | to |/)(?:{_TIMESTAMP}|{_CLOCK}{_ZONE}))?", re.IGNORECASE)
CLOCK = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?:(?P<meridiem>[ap]m)\b)? ?"
    r"\(?(?P<zone>[a-z]{0,5}(?:/[a-z]{3,5})?(?:[-+]\d\d?(?::?\d\d)?)?)\)?(?: [-–] \d\d?:.*)?",
    re.IGNORECASE,
)
COMMENT_PATTERN = r"^#(?:$|[^0-9A-Za-z])"  # "#1" may be a name, and "#N/A" is a value
UNIT = re.compile(r"[(\[].*[)\]]|.{0,6}[/%°²³].{0,5}|[ckm]?m|[kMG]?Wh?|k?V|h?Pa|m?bar|kg|pp[mb]|units?|\d+[sdn]|-")

UNIT_WORDS = {"unit", "units", "einheit", "unité", "unidad"}
TIME_WORDS = {"year", "month", "week", "day", "hour", "minute", "second", "date", "time", "datetime", "timestamp"}
TIME_WORDS |= {"step", "timestep", "epoch", "datum", "zeit"}
# These name a time column only if it comes first and counts up: "T" may be a temperature.
COUNTER_NAMES = {"", "t", "ts", "index", "tick", "period", "seconds", "minutes", "hours", "days", "unnamed 0"}
NODE_WORDS = {"node", "sensor", "sensors", "station", "stations", "site", "gauge", "location", "region", "county"}
NODE_WORDS |= {"stop", "detector", "meter", "device", "series", "unique", "item", "pegel", "messstelle"}
NODE_WORDS |= {"stn", "catchment", "basin"}
ID_WORDS = {"id", "name", "no", "nr", "num", "number", "code"}
VALUE_NAMES = {"value", "values", "reading", "y", "wert", "messwert"}
COORDINATE_NAMES = {"lat", "lon", "lng", "long", "latitude", "longitude", "easting", "northing"}


def classify_cell(cell: str) -> CellType:
    """Return what a stripped cell holds."""
    if cell.lower() in MISSING_TOKENS:
        return "missing"
    if NUMBER.fullmatch(cell):
        return "number"
    return "date" if DATE.fullmatch(cell) else "text"


def split_unit(name: str) -> tuple[str, str]:
    """Split "Mill (m³/s)" into the name and the unit. "Dresden (Elbe)" has no unit."""
    match = re.fullmatch(r"(.*?\S) ?[(\[]([^()\[\]]+)[)\]]", name)
    if match and UNIT.fullmatch(match[2]) and match[2] != "-":
        return match[1], match[2]
    return name, ""


def is_period_sequence(cells: list[str]) -> bool:
    """Return whether `cells` are three or more consecutive years, or ascending dates written as 20240320."""
    if len(cells) < 3 or not all(re.fullmatch(r"(18|19|20)\d\d([01]\d[0-3]\d)?", cell) for cell in cells):
        return False
    numbers = list(map(int, cells))
    if len(cells[0]) == 4:
        return numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return numbers == sorted(set(numbers))
