"""Rivers and drains. Storms cross the whole basin, so gauges rise together whether or not they are linked.

Rain falls on hidden cells. Each gauge's own catchment passes it through a quick and a slow store, and the gauge adds
that to what arrives from upstream. Flows are in units of an ordinary catchment's base flow.
"""

from typing import NamedTuple

import numpy as np

from synth.generators.field.builder import Fields, StoreNetworkBuilder
from synth.generators.procedural import choose_random

STEPS_PER_HOUR = (1 / 24, 1 / 6, 1 / 3, 1 / 2, 1, 1, 1, 1, 2, 4)
RAIN_CELL_COUNT = 6
MAX_STORMS = 24


class _Basin(NamedTuple):
    outlets: list[int | None]  # the gauge that each drains to; always an earlier one
    coordinates: np.ndarray  # [gauges, 2]
    own_areas: np.ndarray  # [gauges]: what drains to a gauge without passing another
    areas: np.ndarray  # [gauges]: all that drains to it


def add_runoff_network(builder: StoreNetworkBuilder, gauge_count: int) -> None:
    """Add a river basin with `gauge_count` observed gauges to `builder`."""
    rng, steps_per_hour = builder.rng, choose_random(builder.rng, STEPS_PER_HOUR)
    basin = _sample_basin(builder, gauge_count)
    cells = basin.coordinates[rng.choice(gauge_count, RAIN_CELL_COUNT)] + rng.normal(0, 0.5, (RAIN_CELL_COUNT, 2))
    _add_rain(builder, cells, steps_per_hour)
    response_time, travel_time = (
        steps_per_hour * builder.sample_log_uniform(2, 12),
        steps_per_hour * builder.sample_log_uniform(1.5, 10),
    )
    wetness = builder.sample_log_uniform(0.05, 3)
    rating = choose_random(rng, (0.5, 1.0, 1.0, 1.2, 1.4))  # the rating curve's exponent; 0.5 gives water levels
    scale, response_spread = builder.sample_log_uniform(0.05, 50), rng.uniform(0.2, 0.8)
    process_noise = builder.sample_log_uniform(0.005, 0.12)  # from weirs and mills
    resolution_scale = builder.sample_log_uniform(0.005, 0.15)
    for gauge in rng.permutation(gauge_count).tolist():
        own_area, area = basin.own_areas[gauge], basin.areas[gauge]
        quick = response_time * own_area**0.35 * rng.lognormal(0, response_spread)
        _add_catchment(builder, gauge, basin, cells, quick, wetness)
        lags = {
            upstream: travel_time * rng.lognormal(0, 0.7)
            for upstream in range(gauge_count)
            if basin.outlets[upstream] == gauge
        }
        for upstream, lag in lags.items():
            builder.add_edge(str(upstream), str(gauge), rng.uniform(0.85, 1.0), lag)
        routing_time = max(lags.values(), default=quick) * rng.uniform(0.1, 0.7)
        releases, daily_cycle = None, None
        has_reservoir = builder.sample_bernoulli(0.1 * min(1, 10 / area))
        if has_reservoir:  # it may delay floods, and it releases water in steps
            if builder.sample_bernoulli(0.5):
                routing_time = steps_per_hour * builder.sample_log_uniform(10, 150)
            release_count, release_size = int(rng.integers(1, 6)), area * builder.sample_log_uniform(0.3, 4)
            releases = builder.sample_events(release_count, release_size, 50 * steps_per_hour, "plateau")
        if steps_per_hour > 0.1 and builder.sample_bernoulli(0.3):
            daily_cycle = (area**0.7 * builder.sample_log_uniform(0.01, 0.2), 24 * steps_per_hour)
        builder.add_store(
            str(gauge),
            routing_time,
            relative_noise=process_noise * rng.lognormal(0, 0.5) / max(area, 1) ** 0.4,
            wave=daily_cycle,
            events=releases,
            sensor=_sample_gauge_sensor(builder, area, rating, scale, resolution_scale),
        )


def _sample_basin(builder: StoreNetworkBuilder, gauge_count: int) -> _Basin:
    """Draw a main stem with tributaries, some of which may drain elsewhere."""
    rng, stem_length = builder.rng, int(builder.rng.integers(2, max(gauge_count // 3, 3)))
    outlets: list[int | None] = [None, *range(stem_length - 1)]
    for gauge in range(stem_length, gauge_count):
        draw = rng.random()
        outlet_index = gauge - 1 if draw < 0.45 else int(rng.integers(stem_length if draw < 0.65 else gauge))
        outlets.append(None if draw > 0.95 else outlet_index)
    coordinates = np.zeros((gauge_count, 2))
    for gauge, outlet in enumerate(outlets):
        coordinates[gauge] = rng.normal(0, 2, 2) if outlet is None else coordinates[outlet] + rng.normal(0, 0.7, 2)
    own_areas, areas = rng.lognormal(0, 0.9, gauge_count), np.zeros(gauge_count)
    if builder.sample_bernoulli(0.5):  # the stem is a large river that rises far outside the network
        own_areas[stem_length - 1] = builder.sample_log_uniform(10, 1000)
    for gauge in reversed(range(gauge_count)):
        own_areas[gauge] *= max(min(areas[gauge], 20), 1) ** 0.7  # the larger a river, the further apart its gauges
        areas[gauge] += own_areas[gauge]
        if (outlet := outlets[gauge]) is not None:
            areas[outlet] += areas[gauge]
    return _Basin(outlets, coordinates, own_areas, areas)


def _add_rain(builder: StoreNetworkBuilder, cells: np.ndarray, steps_per_hour: float) -> None:
    """Add the rain cells. A storm is one long pulse plus showers, whose time and size vary between cells."""
    rng = builder.rng
    interval = max(steps_per_hour * builder.sample_log_uniform(60, 500), 10)
    events: list[list[Fields]] = [[] for _ in cells]
    for _ in range(min(1 + rng.poisson(builder.steps / interval), MAX_STORMS)):
        start, duration = rng.uniform(0, builder.steps), max(steps_per_hour * rng.lognormal(3, 0.8), 1)
        depth = 100 * max(steps_per_hour, 0.1) * rng.lognormal(0, 1.2)
        arrivals = start + (cells - cells.mean(0)) @ rng.normal(0, 1.2 * steps_per_hour, 2)
        patchiness = rng.uniform(0.2, 1)
        showers = [(rng.random(), rng.uniform(0.08, 0.35), rng.uniform(0.1, 0.5)) for _ in range(rng.integers(1, 4))]
        for offset, length, fraction in [(0, 1, 1), *showers]:
            sizes = depth * fraction * rng.lognormal(0, patchiness, len(cells)) / max(length * duration, 1)
            starts = np.maximum(arrivals + offset * duration + rng.normal(0, 0.05 * duration, len(cells)), 0)
            for cell, (cell_start, size) in enumerate(zip(starts.tolist(), sizes.tolist(), strict=True)):
                events[cell].append({"start": cell_start, "duration": max(length * duration, 1), "size": size})
    for cell, cell_events in enumerate(events):
        builder.add_store(f"rain {cell}", 0, events=cell_events, initial=0.0)


def _add_catchment(
    builder: StoreNetworkBuilder, gauge: int, basin: _Basin, cells: np.ndarray, time_constant: float, wetness: float
) -> None:
    rng, own_area = builder.rng, basin.own_areas[gauge]
    quick, slow = f"surface {gauge}", f"ground {gauge}"
    nearest = np.argsort(((cells - basin.coordinates[gauge]) ** 2).sum(1))[: 2 + int(np.log1p(own_area))]
    runoff_coefficient = rng.lognormal(0, 0.4)
    for cell, fraction in zip(nearest.tolist(), rng.dirichlet(np.full(len(nearest), 2)).tolist(), strict=True):
        builder.add_edge(f"rain {cell}", quick, runoff_coefficient * fraction, time_constant * rng.uniform(0, 0.9))
    builder.add_store(
        quick, time_constant, relative_noise=builder.sample_log_uniform(0.02, 0.2) / max(own_area, 1) ** 0.3
    )
    builder.add_store(
        slow, time_constant * builder.sample_log_uniform(3, 30), level=1.0, initial=1 + wetness * rng.lognormal(0, 0.4)
    )
    builder.add_edge(quick, slow, builder.sample_log_uniform(0.5, 5))
    builder.add_edge(quick, str(gauge), own_area * builder.sample_log_uniform(0.25, 1.2))
    builder.add_edge(slow, str(gauge), own_area)


def _sample_gauge_sensor(
    builder: StoreNetworkBuilder, area: float, rating: float, scale: float, resolution_scale: float
) -> Fields:
    power = rating * builder.rng.lognormal(0, 0.1)
    gain = scale * area ** (min(rating, 1) - power)
    base_flow_value = gain * area**power
    relative_resolution = resolution_scale * builder.rng.lognormal(0, 0.5) / max(area, 1) ** 0.3
    sensor = {
        "power": power,
        "gain": gain,
        "noise": relative_resolution * builder.sample_log_uniform(0.05, 0.4),
        "resolution": base_flow_value * relative_resolution,
    }
    if builder.sample_bernoulli(0.15):  # the river leaves its banks, and the peak is flat
        sensor |= {
            "ceiling": base_flow_value * builder.sample_log_uniform(3, 12) ** power,
            "overflow": builder.rng.uniform(0, 0.4),
        }
    return sensor
