"""Series as text: the header before a node's patches, or all of its values."""

import math

import numpy as np

from encoders.normalization import fill_missing_values, scale_stbench


def format_range_headers(values: np.ndarray) -> list[str]:
    """Return `(min 12.3, max 45.6)` for each node, with three significant digits, or more for a narrow range."""
    minima, maxima = np.fmin.reduce(values, axis=1).tolist(), np.fmax.reduce(values, axis=1).tolist()
    headers = []
    for low, high in zip(minima, maxima, strict=True):
        if math.isnan(low):
            headers.append("(no readings)")
        else:
            headers.append(f"(min {_format_bound(low, high - low)}, max {_format_bound(high, high - low)})")
    return headers


def format_streasoner_headers(values: np.ndarray, offsets: np.ndarray) -> list[str]:
    """Return each node's header as the STReasoner checkpoint expects it."""
    filled = fill_missing_values(values, offsets)
    _, centers, scales = scale_stbench(filled)
    return [
        f"[offset={-center:.4f}|scaling={scale:.4f}|length={len(row)}|max={row.max():.4f}|min={row.min():.4f}"
        f"|left={row[0]:.4f}|right={row[-1]:.4f}]"
        for row, center, scale in zip(filled, centers[:, 0], scales[:, 0], strict=True)
    ]


def format_number_lists(values: np.ndarray) -> list[str]:
    """Return `[1.25, 3.50, nan]` for each node, with two decimals, or more if two would hide its variation."""
    lists = []
    for row in values:
        low, high = np.fmin.reduce(row), np.fmax.reduce(row)
        decimal_count = max(2, _count_decimals(high - low or high, significant_digits=2))
        lists.append("[" + ", ".join(f"{value:.{decimal_count}f}" for value in row.tolist()) + "]")
    return lists


def _format_bound(value: float, value_range: float) -> str:
    decimal_count = _count_decimals(value, significant_digits=3)
    if value_range > 0:
        # Resolve the range to two digits, but write at most three more for a bound that is negligible beside it.
        range_decimal_count = _count_decimals(value_range, significant_digits=2)
        decimal_count = min(max(decimal_count, range_decimal_count), range_decimal_count + 3)
    return f"{value:z.{max(decimal_count, 0)}f}"


def _count_decimals(value: float, significant_digits: int) -> int:
    if not abs(value) > 0:
        return 0
    return significant_digits - 1 - math.floor(math.log10(abs(value)))
