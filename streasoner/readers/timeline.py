"""Merges the series of one or more sources onto one time grid, where a skipped time is a missing value."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from streasoner.readers.limits import check_expansion, check_node_count
from streasoner.readers.log import log_warning
from streasoner.readers.options import ReadOptions, Remedy, format_option
from streasoner.readers.series import SeriesTable
from streasoner.readers.table import format_name_list, format_quoted_list
from streasoner.readers.times.durations import build_timestamps, floor_times, parse_duration, parse_start_time
from synth.common.errors import InputError


def merge_series(parts: Sequence[SeriesTable], options: ReadOptions) -> SeriesTable:
    """Merge `parts` by time and node name, and apply `start`, `step`, `interval` and `unit` from `options`.

    Raises:
        InputError: The parts cannot be aligned, disagree on a value, or hold no values.
    """
    parts = _name_sensor_files(parts, options)
    _check_alignment(parts, options)
    if options.start and options.step:
        parts = _assign_dates(parts, options.start, options.step, options.timezone)
    first = parts[0]
    origin = first.origin if len(parts) == 1 else f"{first.origin} and the other inputs"
    frames = [part.frame.sort_index() for part in parts]
    if options.interval:
        if not isinstance(first.frame.index, pd.DatetimeIndex):
            advice = options.format_advice(Remedy("start", f"and {format_option('step')}"))
            raise InputError(f"{origin}: {format_option('interval')} requires dates{advice}")
        start = min(frame.index[0] for frame in frames)
        frames = [
            frame.groupby(floor_times(frame.index, options.interval, start, first.timezone)).mean() for frame in frames
        ]
    frame = frames[0] if len(parts) == 1 else _merge_frames(frames, parts, origin, options)
    if np.isnan(frame.to_numpy()).all():
        raise InputError(f"{origin}: every value is missing")

    units = sorted({part.unit for part in parts} - {""})
    if len(units) > 1:
        log_warning(f"the inputs are in different units, which are not converted: {format_name_list(units)}")
    return replace(
        first,
        origin=origin,
        frame=_insert_missing_steps(frame, origin, options) if first.has_times else frame,
        unit=options.unit or (units[0] if len(units) == 1 else ""),
        aliases={alias: name for part in parts for alias, name in part.aliases.items()},
        empty_columns=frozenset().union(*(part.empty_columns for part in parts)),
    )


def _name_sensor_files(parts: Sequence[SeriesTable], options: ReadOptions) -> list[SeriesTable]:
    """Check that files read as one sensor each are that, and use their own ids if one sensor spans several."""
    sensors = [(part, part.sensor_file) for part in parts if part.sensor_file]
    if len(sensors) > 1 and not options.column:
        _check_value_columns([part for part, _ in sensors], options)
    id_counts = Counter(sensor.node_id for _, sensor in sensors)
    repeated_ids = [node_id for node_id, count in id_counts.items() if node_id and count > 1]
    are_periods = all(
        _are_disjoint([part for part, sensor in sensors if sensor.node_id == node_id]) for node_id in repeated_ids
    )
    uses_ids = not options.layout and are_periods and bool(repeated_ids or len(sensors) < len(parts))

    # A graph often names a file such as "6335060_Q_Day.txt" by the number in it.
    numbers = {part: re.findall(r"\d{3,}", part.frame.columns[0]) for part, _ in sensors}
    number_counts = Counter(number for stem_numbers in numbers.values() for number in stem_numbers)

    named_parts = []
    for part in parts:
        if part.sensor_file:
            node_id, stem = part.sensor_file.node_id, part.frame.columns[0]
            name = node_id if node_id and uses_ids else stem
            aliases = [stem, *(number for number in numbers[part] if number_counts[number] == 1)]
            if id_counts[node_id] == 1:
                aliases.append(node_id)
            part = replace(part, frame=part.frame.set_axis([name], axis=1), aliases=dict.fromkeys(aliases, name))
        named_parts.append(part)
    return named_parts


def _check_value_columns(parts: Sequence[SeriesTable], options: ReadOptions) -> None:
    """Reject taking each file's first numeric column where that would mix quantities or drop nodes."""
    sensors = [part.sensor_file for part in parts if part.sensor_file]
    used_names = {sensor.value_names[0] for sensor in sensors} - {""}
    if any(used_names & set(sensor.value_names[1:]) for sensor in sensors):
        raise InputError(
            f"{parts[0].origin} and the other inputs start with different columns, "
            f"{format_quoted_list(sorted(used_names))}; set {format_option('column')} to the one to read"
        )
    has_several_columns = all(len(sensor.value_names) > 1 and not sensor.node_id for sensor in sensors)
    if has_several_columns and not options.layout and _are_disjoint(parts):
        raise InputError(
            f"{parts[0].origin} and the other inputs cover different periods; set {format_option('layout', 'wide')} if "
            f"each column is a node, or {format_option('column')} if each file is"
        )


def _are_disjoint(parts: Sequence[SeriesTable]) -> bool:
    """Return whether the parts cover successive periods that share at most a boundary."""
    if not all(part.has_times and _describe_times(part) == _describe_times(parts[0]) for part in parts):
        return False
    spans = sorted((part.frame.index.min(), part.frame.index.max()) for part in parts)
    return all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


def _describe_times(part: SeriesTable) -> str:
    if not isinstance(part.frame.index, pd.DatetimeIndex):
        return "numbered steps" if part.has_times else "no times"
    return "dates with a time zone" if part.timezone else "dates without a time zone"


def _check_alignment(parts: Sequence[SeriesTable], options: ReadOptions) -> None:
    first = parts[0]
    for part in parts[1:]:
        if _describe_times(part) != _describe_times(first):
            are_dated = all(isinstance(other.frame.index, pd.DatetimeIndex) for other in (first, part))
            advice = options.format_advice(Remedy("timezone")) if are_dated else ""
            raise InputError(
                f"{first.origin} has {_describe_times(first)}, but {part.origin} has {_describe_times(part)}{advice}"
            )
        if not first.has_times and len(part.frame) != len(first.frame):
            raise InputError(f"{first.origin} and {part.origin} differ in length and have no times to align them by")


def _assign_dates(parts: Sequence[SeriesTable], start: str, step: str, timezone: str | None) -> list[SeriesTable]:
    if isinstance(parts[0].frame.index, pd.DatetimeIndex):
        raise InputError(
            f"{parts[0].origin} has dates, so {format_option('start')} and {format_option('step')} do not apply"
        )
    start_time, duration = parse_start_time(start, timezone), parse_duration(step, "step")
    first_step = min(part.frame.index.min() for part in parts)
    dated_parts = []
    for part in parts:
        times = build_timestamps(start_time, duration, part.frame.index.to_numpy(np.float64) - first_step, part.origin)
        frame = part.frame.set_axis(times.tz_convert(None) if times.tz else times)
        dated_parts.append(replace(part, frame=frame, has_times=True, timezone=str(times.tz or "")))
    return dated_parts


def _merge_frames(
    frames: Sequence[pd.DataFrame], parts: Sequence[SeriesTable], origin: str, options: ReadOptions
) -> pd.DataFrame:
    """Join frames on their times and names. A node may be in several, for different times."""
    times = pd.Index(np.concatenate([frame.index for frame in frames])).unique().sort_values()
    names = pd.Index([name for frame in frames for name in frame.columns]).unique()
    check_node_count(len(names), origin)
    is_dated = isinstance(times, pd.DatetimeIndex)
    advice = options.format_advice(Remedy("interval", "to average them onto one grid")) if is_dated else ""
    input_count = sum(frame.size for frame in frames)
    check_expansion(len(times) * len(names), input_count, origin, f"the inputs share too few times{advice}")

    values = np.full((len(times), len(names)), np.nan)
    for frame, part in zip(frames, parts, strict=True):
        block = np.ix_(times.get_indexer(frame.index), names.get_indexer(frame.columns))
        old_values, new_values = values[block], frame.to_numpy()
        if len(conflicts := np.argwhere(np.abs(old_values - new_values) > 0)):
            row, column = conflicts[0]
            raise InputError(
                f"{part.origin}: another file or block has a different value for '{frame.columns[column]}' "
                f"at {frame.index[row]}"
            )
        values[block] = np.where(np.isnan(new_values), old_values, new_values)
    return pd.DataFrame(values, times, names, copy=False)


def _insert_missing_steps(frame: pd.DataFrame, origin: str, options: ReadOptions) -> pd.DataFrame:
    """Add a row of NaN for each time that an evenly spaced series skips. Uneven times are left as they are."""
    times = frame.index
    if len(times) < 3:
        return frame
    is_dated = isinstance(times, pd.DatetimeIndex)
    is_monthly = is_dated and (times.is_month_start.all() or times.is_month_end.all())
    is_monthly = is_monthly and (times == times.normalize()).all()
    ticks = times.to_numpy().astype("datetime64[M]") if is_monthly else times.to_numpy()
    elapsed = (ticks - ticks[0]).astype(np.float64)
    advice = options.format_advice(Remedy("interval", "to average them onto a coarser grid")) if is_dated else ""

    spacing = _find_grid_spacing(elapsed)
    if spacing is None:
        if not is_monthly:
            log_warning(f"{origin}: the times are unevenly spaced and were kept as they are{advice}")
        return frame
    step_count = round(elapsed[-1] / spacing) + 1
    if step_count == len(times):
        return frame
    jump = np.diff(elapsed).argmax()
    cause = f"the times jump from {times[jump]} to {times[jump + 1]}{advice}"
    check_expansion(step_count * frame.shape[1], frame.size, origin, cause)
    if is_monthly:
        frequency = (pd.offsets.MonthBegin if times[0].is_month_start else pd.offsets.MonthEnd)(int(spacing))
        grid = pd.date_range(times[0], times[-1], freq=frequency)
    else:
        grid = times[0] + np.arange(step_count) * ((times[-1] - times[0]) / (step_count - 1))
    steps = np.round(elapsed / spacing).astype(np.int64)
    return frame.set_axis(steps).reindex(range(step_count)).set_axis(grid)


def _find_grid_spacing(elapsed: np.ndarray) -> float | None:
    """Return the smallest spacing if all times are multiples of it and a quarter of neighbours are that close."""
    spacings = np.diff(elapsed)
    multiples = spacings / spacings.min()
    is_on_grid = np.allclose(multiples, np.round(multiples), rtol=0, atol=1e-6)
    return float(spacings.min()) if is_on_grid and np.mean(multiples < 1.5) >= 0.25 else None
