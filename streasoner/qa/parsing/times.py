"""The grammar of times: ranges, open ends, relative periods, exclusions, and the sides of a comparison."""

from typing import Any, NamedTuple

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.parsing.dates import Calendar, Period
from streasoner.qa.parsing.tokens import Clause, Match, reject_tokens
from streasoner.qa.query import Duration, TimeFilter
from streasoner.qa.time_index import SECONDS, TimeIndex, Window, pluralize, reject_undated
from synth.common.errors import InputError

CYCLE_VALUES = {"months": tuple(range(1, 13)), "weekdays": tuple(range(7)), "hours": tuple(range(24))}
COMPARATIVE_PATTERN = "higher|lower|than|contrast|difference|ratio|worst=higher|best=higher"
STEPS_PER_DAY = {7: 1, 24: 24, 48: 48, 96: 96, 144: 144, 168: 24, 288: 288}  # by the length of a daily or weekly cycle
_TIME = "(period|calendar|open_period)"


class TimeScope(NamedTuple):
    """The times of a question.

    Attributes:
        sides: The filters of each time that is asked about separately; one empty tuple if no time is named.
        window: The steps that all the periods span, or None if there is no period.
        ends: The filters of the first and the last part of a range such as "from 2005 to 2014".
        end_unit: "day", "month" or "year" if those parts are such periods.
    """

    sides: tuple[tuple[TimeFilter, ...], ...] = ((),)
    window: Window | None = None
    ends: tuple[TimeFilter, TimeFilter] | None = None
    end_unit: str | None = None

    @property
    def is_set(self) -> bool:
        """Whether the question names a time."""
        return bool(self.sides[0])


def make_time_filter(time_index: TimeIndex, start: int | None, stop: int | None) -> TimeFilter:
    """Return the filter for the steps [start, stop), where None is an open end."""
    return TimeFilter(
        start=None if start is None else time_index.get_label(start),
        end=None if stop is None else time_index.get_label(stop - 1),
    )


def require_known_unit(context: AnalysisContext, unit: str) -> None:
    """Check that `unit` can be converted to steps. Without dates, an hour or a day is taken to be one step.

    Raises:
        InputError: If the series have no dates and `unit` is unlikely to be their step.
    """
    if context.time_index.is_dated or unit == "step":
        return
    if unit in ("week", "month", "year") or (unit == "day" and STEPS_PER_DAY.get(_find_cycle(context), 1) > 1):
        raise reject_undated(f"a {unit}")
    context.notes.append(f"The series have no dates, so one {unit} was taken to be one step.")


def parse_times(clause: Clause, context: AnalysisContext) -> TimeScope:
    """Consume the times of `clause`. Each becomes a token `used=time`.

    Raises:
        InputError: If a time cannot be placed in the series.
    """
    index = context.time_index
    if not index.is_dated and (match := clause.find("calendar")):
        raise reject_undated(f"'{match[0].text}'")
    if match := clause.find("(first|last|pass|next) calendar (?!unit)"):  # "last summer" is not every summer
        raise reject_tokens(match)
    _merge_relative_periods(clause, context)
    _merge_ranges(clause)
    _merge_open_periods(clause)
    _name_calendar_units(clause)
    shared = []
    for match in clause.iterate(f"(except|without|not) (in|of|at)? {_TIME} ((and|or|comma|in|of)* {_TIME})*"):
        shared += [_convert_fields(fields, index, exclude=True) for fields in _group_fields(match, inherit=False)]
        clause.replace(match, "used", "time")
    windows = clause.get_values("open_period")
    if len(windows) == 2 and _are_disjoint(*windows):
        for match in clause.iterate("open_period"):  # "before 1985 than after 1985"
            start, stop = match[0].value
            clause.replace(match, "period", Period((start or 0, index.step_count if stop is None else stop)))
        windows = []
    shared += [make_time_filter(index, *window) for window in windows]
    periods = clause.get_values("period")
    groups = _group_fields(Match(token for token in clause.tokens if token.tag != "open_period"), inherit=True)
    for match in clause.iterate(_TIME):
        clause.replace(match, "used", "time")
    sides = tuple(dict.fromkeys((_convert_fields(fields, index), *shared) for fields in groups)) or (tuple(shared),)
    ends = end_unit = None
    if len(periods) == 1 and periods[0].ends:
        ends = make_time_filter(index, *periods[0].ends[0]), make_time_filter(index, *periods[0].ends[1])
        seconds = (periods[0].ends[0][1] - periods[0].ends[0][0]) * (index.step_seconds or 0)
        end_unit = next((unit for unit in ("day", "month", "year") if 0.8 < seconds / SECONDS[unit] < 1.2), None)
    if periods:
        windows.append((min(period.window[0] for period in periods), max(period.window[1] for period in periods)))
    starts = [start for start, _ in windows if start is not None]
    stops = [stop for _, stop in windows if stop is not None]
    window = (max(starts, default=0), min(stops, default=index.step_count)) if windows else None
    return TimeScope(sides, window, ends, end_unit)


def _find_cycle(context: AnalysisContext) -> int:
    """Return the length in steps of the cycle of the series with the largest range, or 0 if it has none."""
    largest = context.sort_by_range(range(len(context.names)), context.full_window)[0]
    return context.get_signal(largest).period or 0


def _are_disjoint(first: tuple[int | None, int | None], second: tuple[int | None, int | None]) -> bool:
    return any(
        stop is not None and start is not None and stop <= start
        for (_, stop), (start, _) in ((first, second), (second, first))
    )


def _count_steps(context: AnalysisContext, match: Match) -> int:
    duration = match.get_value("duration") or Duration(unit=match.get_value("unit"))
    is_inferred = not context.time_index.is_dated and duration.unit in ("day", "week")
    if is_inferred and (day_length := STEPS_PER_DAY.get(_find_cycle(context))):
        steps = pluralize(day_length, "step")
        context.notes.append(f"The series have no dates. From their cycle, a day was taken to be {steps}.")
        return max(round(duration.length * SECONDS[duration.unit] / SECONDS["day"] * day_length), 1)
    require_known_unit(context, duration.unit)
    return max(round(context.time_index.convert_to_steps(duration.length, duration.unit)), 1)


def _find_middle(time_index: TimeIndex, start: int, stop: int) -> int:
    """Return the first step of the second half of [start, stop). That of a calendar year starts on 1 July."""
    if time_index.is_dated and 0 <= start < stop <= time_index.step_count:
        months = time_index.times[start:stop].month
        if months.is_monotonic_increasing and (months[0], months[-1]) == (1, 12):
            return start + int((months < 7).sum())
    return (start + stop) // 2


def _merge_relative_periods(clause: Clause, context: AnalysisContext) -> None:
    """Merge "the last 3 days (of March)", "the week of 14 January" and "two days before 22 April"."""
    # In "the first day above 100", the day is what is asked for.
    is_unit_asked = clause.has(
        "(what|which) aux? (first|last) unit | (^|when) aux? (first|last) unit"
        " (?!comma|aux|... (how_many|how_often|which node_word))"
        " ... (compare|than|reach|pass|or_more|no|without|number|sign)"
    )
    length = "(duration|half)" if is_unit_asked else "(duration|half|unit)"
    for match in clause.iterate(f"(first|last|pass) {length} ((of|in) period)?"):
        start, stop = match.get_value("period", Period(context.full_window)).window
        if match.has_tag("half"):
            middle = _find_middle(context.time_index, start, stop)
            window = (start, middle) if match.has_tag("first") else (middle, stop)
        else:
            count = _count_steps(context, match)
            window = (start, start + count) if match.has_tag("first") else (stop - count, stop)
        clause.replace(match, "period", Period(window))
    for match in clause.iterate(
        "(in|of|than|and|or) ordinal (unit|half) ((of|in) period)?"
    ):  # "in the second week of May"
        start, stop = match.get_value("period", Period(context.full_window)).window
        if match.has_tag("half"):
            count = _find_middle(context.time_index, start, stop) - start
        else:
            count = _count_steps(context, match)
        start += (int(match[1].value) - 1) * count
        stop = stop if match.has_tag("half") and match[1].value == 2 else min(start + count, stop)
        if match[1].value < 1 or start >= stop or (match.has_tag("half") and match[1].value > 2):
            raise reject_tokens(match[1:])
        clause.replace(match[1:], "period", Period((start, stop)))
    for match in clause.iterate("(in|compare)? duration (before|after) period"):
        (start, stop), count = match.get_value("period").window, _count_steps(context, match)
        if match.has_tag("in", "compare") and match[0].text.lower() != "on":
            window = (start - count, start) if match.has_tag("before") else (stop, stop + count)
        else:
            shift = -count if match.has_tag("before") else count
            window = (start + shift, stop + shift)
        clause.replace(match, "period", Period(window))
    for match in clause.iterate("(in|of|^) unit=week (of|from) period"):
        start = match.get_value("period").window[0]
        clause.replace(match, "period", Period((start, start + _count_steps(context, match))))
    for match in clause.iterate("(in|of|except) (unit|time_word) (of|from|between)? (period|calendar)"):
        clause.tokens.remove(match[1])  # "in the year 2005", "in the month of May"
    for match in clause.iterate("calendar (unit|time_word|cycle=season)"):
        clause.replace(match, "calendar", match[0].value)  # "the summer months"


def _merge_ranges(clause: Clause) -> None:
    for tag in ("period", "calendar"):
        for match in clause.iterate(f"between {tag} and {tag} | (from|between)? {tag} (to|until) {tag}"):
            first, last = match.get_values(tag)
            if tag == "calendar":
                clause.replace(match, tag, _join_calendars(first, last, match))
            elif last.window[1] <= first.window[0]:
                raise InputError(f"the range '{' '.join(token.text for token in match)}' ends before it starts")
            else:
                clause.replace(match, tag, Period((first.window[0], last.window[1]), (first.window, last.window)))
    for match in clause.iterate("(before|after|until|since) calendar"):
        field, values = match[1].value
        if field != "hours" or len(values) > 1:
            raise reject_tokens(match)
        hours = range(values[0], 24) if match.has_tag("after", "since") else range(values[0] or 24)
        clause.replace(match, "calendar", Calendar(field, tuple(hours)))
    if not clause.has(COMPARATIVE_PATTERN):
        _merge_calendar_lists(clause)


def _join_calendars(first: Calendar, last: Calendar, match: Match) -> Calendar:
    """Return the values from `first` to `last`, wrapping around. A range of clock times excludes its end."""
    if first.field != last.field:
        raise reject_tokens(match)
    cycle = CYCLE_VALUES[first.field] * 2
    start = cycle.index(first.values[0])
    stop = cycle.index(last.values[-1], start) + (first.field != "hours" or len(last.values) > 1)
    return Calendar(first.field, cycle[start : max(stop, start + 1)])


def _merge_calendar_lists(clause: Clause) -> None:
    """Merge consecutive values, as in "June, July and August". Others are asked about separately."""
    tokens = [token for token in clause.tokens if token.tag == "calendar"]
    for previous, token in zip(tokens[-2::-1], tokens[::-1], strict=False):
        start = clause.tokens.index(previous)
        match = Clause(clause.tokens[start:]).find("^ calendar (and|or|comma|in)+ calendar")
        cycle = CYCLE_VALUES[token.value.field]
        if match and previous.value.field == token.value.field and len(previous.value.values) == 1:
            values = previous.value.values + match[-1].value.values
            if (cycle.index(values[0]) + 1) % len(cycle) == cycle.index(values[1]):
                clause.replace(match, "calendar", Calendar(token.value.field, values))


def _name_calendar_units(clause: Clause) -> None:
    """Read "the driest summer" as the driest year, counting only summers, and "each Sunday" as each day."""
    pattern = "(which|what|each|highest=mean|highest=sum|lowest=mean|lowest=sum|worst|best) calendar"
    if match := clause.find(f"{pattern} (?!measure|node_word|statistic|peak|calendar|event)"):
        field, values = match[1].value
        if list(values) != sorted(values) or (field == "weekdays" and len(values) == 2):  # spans two periods
            raise reject_tokens(match)
        unit = match[1]._replace(tag="unit", value="year" if field == "months" else "day")
        clause.tokens.insert(clause.tokens.index(match[1]), unit)


def _merge_open_periods(clause: Clause) -> None:
    if match := clause.find("before (and|or|than) after period"):
        clause.tokens.insert(clause.tokens.index(match[1]), match[-1]._replace(start=match[0].stop))
    for match in clause.iterate("(from|since)? period onwards | (since|after|before|until|by|to) period"):
        start, stop = match.get_value("period").window
        windows = {"after": (stop, None), "before": (None, start)} | dict.fromkeys(("until", "by", "to"), (None, stop))
        clause.replace(match, "open_period", windows.get(match[0].tag, (start, None)))
    # "The values from 2005" are those in 2005, unlike "from day 30" and "starting in 2005".
    if match := clause.find("from period"):
        start, stop = match[1].value.window
        if stop - start == 1 or match[0].text.lower() != "from" or clause.has("forecast"):
            clause.replace(match, "open_period", (start, None))


def _group_fields(tokens: Match, inherit: bool) -> list[dict[str, Any]]:
    """Group the times into conjunctions: a field that is set again starts another group.

    With `inherit`, a group takes the fields that it lacks from the others, as in "summer 2003 or 2004".
    """
    groups: list[dict[str, Any]] = []
    is_separated = False
    for token in tokens:
        if token.tag not in ("period", "calendar", "open_period"):
            is_separated = not inherit and token.tag in ("and", "or", "comma")
            continue
        field, value = (
            token.value if token.tag == "calendar" else ("window", getattr(token.value, "window", token.value))
        )
        if not groups or field in groups[-1] or is_separated:
            groups.append({})
        groups[-1][field] = value
        is_separated = False
    defaults = {field: value for group in reversed(groups) for field, value in group.items()} if inherit else {}
    return [defaults | group for group in groups]


def _convert_fields(fields: dict[str, Any], time_index: TimeIndex, exclude: bool = False) -> TimeFilter:
    time_filter = make_time_filter(time_index, *fields.get("window", (None, None)))
    calendar = {field: values for field, values in fields.items() if field != "window"}
    return time_filter.model_copy(update=calendar | {"exclude": exclude})
