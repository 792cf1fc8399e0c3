"""Handles numbers that stand for a missing value, and rejects values that are out of range."""

from collections.abc import Callable

import numpy as np

from streasoner.readers.limits import MAX_MAGNITUDE, MIN_MAGNITUDE
from streasoner.readers.log import log_warning
from streasoner.readers.options import ReadOptions, format_option
from synth.common.errors import InputError

# NetCDF's default fill value and the largest float32 and float64. No instrument reports these.
STANDARD_FILL_MAGNITUDES = (9.96921e36, 3.4028235e38, 1.7976931348623157e308)

# Conventional codes are also valid measurements, so they count only where they stand apart from the other values.
_NINES = [9999, 9999.9, 9999.99, 9999.999, 99999, 99999.9, 99999.99, 999999, 999999.9, 9999999, 99999999, 999999999]
_LARGE_MAGNITUDES = np.array([*_NINES, 32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1, 1e20, 1e30])
STRONG_CODES = np.array([*_LARGE_MAGNITUDES, *-_LARGE_MAGNITUDES, -777, -888, -999, -999.9, -999.99, -999.25, -8888])
WEAK_CODES = np.array([999, 999.9, 999.99, -99, -99.9, -99.99])

CellFormatter = Callable[[int, int], str]


def mask_fill_values(values: np.ndarray, options: ReadOptions, format_cell: CellFormatter) -> None:
    """Replace the codes in `options.missing` and the standard fill values with NaN, in place.

    Args:
        values: A float64 array of shape [rows, columns].
        options: With "none" in its `missing`, conventional codes such as -999 are kept as values.
        format_cell: Locates and quotes the value at (row, column) for a message.

    Raises:
        InputError: A value looks like an undeclared code, is infinite, or is outside the supported magnitudes.
    """
    for text in options.missing:
        try:
            code = float(text.replace(",", ".").replace("−", "-"))
        except ValueError:
            continue
        values[np.isin(values, _add_float32_roundings(np.array([code])))] = np.nan

    magnitudes = np.abs(values)
    if (magnitudes > MAX_MAGNITUDE).any():
        _mask_standard_fill_values(values, magnitudes, format_cell)
        magnitudes = np.abs(values)
    column_maxima = np.fmax.reduce(magnitudes, axis=0, initial=0)
    if (is_tiny := (column_maxima > 0) & (column_maxima < MIN_MAGNITUDE)).any():
        column = int(is_tiny.argmax())
        raise InputError(
            f"{format_cell(int(np.nanargmax(magnitudes[:, column])), column)} is the largest value of its series, "
            f"below the limit of {MIN_MAGNITUDE:g}; rescale the series"
        )
    if "none" not in map(str.lower, options.missing):
        _reject_undeclared_codes(values, magnitudes, format_cell)


def _add_float32_roundings(codes: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.concatenate([codes, codes.astype(np.float32)])


def _mask_standard_fill_values(values: np.ndarray, magnitudes: np.ndarray, format_cell: CellFormatter) -> None:
    is_fill = np.zeros(values.shape, dtype=bool)
    for magnitude in STANDARD_FILL_MAGNITUDES:
        is_fill |= np.abs(magnitudes / magnitude - 1) < 0.005  # files round them to as few as two digits
    if len(cells := np.argwhere((magnitudes > MAX_MAGNITUDE) & ~is_fill)):
        row, column = cells[0].tolist()
        problem = "is not finite" if np.isinf(values[row, column]) else f"is past the limit of {MAX_MAGNITUDE:g}"
        remedy = "correct the cell" if np.isinf(values[row, column]) else "rescale the series"
        raise InputError(
            f"{format_cell(row, column)} {problem}; {remedy}, or add it to {format_option('missing')} if it marks "
            "a missing value"
        )
    row, column = np.argwhere(is_fill)[0].tolist()
    log_warning(f"{format_cell(row, column)} is a fill value; {is_fill.sum():,} such values were read as missing")
    values[is_fill] = np.nan


def _reject_undeclared_codes(values: np.ndarray, magnitudes: np.ndarray, format_cell: CellFormatter) -> None:
    is_code = magnitudes >= 99
    is_code[is_code] = np.isin(values[is_code], _add_float32_roundings(np.concatenate([STRONG_CODES, WEAK_CODES])))
    for column in np.flatnonzero(is_code.any(axis=0)).tolist():
        other_values = values[~is_code[:, column] & ~np.isnan(values[:, column]), column]
        if not len(other_values):  # a dead sensor is compared with the other series
            other_values = values[~is_code & ~np.isnan(values)]
        codes, counts = np.unique(values[is_code[:, column], column], return_counts=True)
        for code, count in zip(codes, counts, strict=True):
            if _is_isolated(code, count, other_values):
                row = int((values[:, column] == code).argmax())
                raise InputError(
                    f"{format_cell(row, column)} looks like a code for a missing value; add {code:.10g} to "
                    f"{format_option('missing')}, or add 'none' if it is a real value"
                )


def _is_isolated(code: float, count: int, other_values: np.ndarray) -> bool:
    """Return whether `code`, which occurs `count` times, lies too far from `other_values` to be one of them."""
    is_weak = abs(code) < 1000 and code > -500
    if not len(other_values):
        return not is_weak
    distance = np.abs(other_values - code).min()
    value_range = np.ptp(other_values)
    if is_weak:
        return bool(distance > max(3 * value_range, abs(code) / 2))
    if code < -500 <= other_values.min():
        return True
    is_extreme = not other_values.min() < code < other_values.max()
    min_distance = value_range * (0.05 if count > 1 and is_extreme else 0.5)
    return bool(distance > max(min_distance, abs(code) / 100))
