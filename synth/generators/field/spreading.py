"""Networks in which each node follows one hidden common cause, its own noise and its parents."""

from collections.abc import Callable

import numpy as np

from synth.generators.domain import Topology
from synth.generators.field.builder import Fields, StoreNetworkBuilder
from synth.generators.graphs import sample_graph
from synth.generators.procedural import choose_random

COMMON_CAUSE_NAME = "driver"
TOPOLOGIES: tuple[Topology, ...] = ("tree", "confluence", "random")


def add_contagion_network(builder: StoreNetworkBuilder, node_count: int) -> None:
    """Add daily, weekly or monthly case counts: seasons and waves on a log scale, with overdispersion."""
    rng, steps_per_year = builder.rng, choose_random(builder.rng, (12, 26, 52, 52, 365, 365))
    wave_length = builder.sample_log_uniform(20, 120)
    waves = builder.sample_events(
        rng.poisson(builder.steps / wave_length / 3), builder.sample_log_uniform(0.3, 2), wave_length, "recession"
    )
    season = (rng.uniform(0, 1.8), steps_per_year)
    builder.add_store(
        COMMON_CAUSE_NAME,
        builder.sample_log_uniform(3, 30),
        noise=builder.sample_log_uniform(0.05, 0.5),
        wave=season,
        events=waves,
    )
    if steps_per_year == 365:  # daily counts have a weekly reporting pattern
        calendar = _sample_periodic_profile(rng, 7, builder.sample_log_uniform(0.03, 0.4))
    else:
        calendar = _sample_periodic_profile(rng, steps_per_year, rng.uniform(0, 0.5))
    size, sensor_noise = builder.sample_log_uniform(1, 1000), builder.sample_log_uniform(0.05, 0.7)

    def sample_sensor() -> Fields:
        reporting = {
            "profile": np.exp(calendar).tolist(),
            "noise": sensor_noise * rng.lognormal(0, 0.25),
            "counts": True,
        }
        return {"exponential": True, "gain": size * rng.lognormal(0, 0.8), **reporting}

    _add_diffusion_network(
        builder,
        node_count,
        sample_sensor,
        time_constant=builder.sample_log_uniform(1, 12),
        noise=builder.sample_log_uniform(0.05, 0.45),
        lag=builder.sample_log_uniform(1, 5),
    )


def add_demand_network(builder: StoreNetworkBuilder, node_count: int) -> None:
    """Add traffic, boardings or load: daily and weekly profiles, from smooth totals to mostly zero counts."""
    rng, steps_per_day = builder.rng, choose_random(builder.rng, (1, 12, 24, 24, 24, 48, 96, 288))
    holidays = builder.sample_events(
        rng.poisson(builder.steps / 300), -builder.sample_log_uniform(0.1, 0.6), steps_per_day, "plateau"
    )
    builder.add_store(
        COMMON_CAUSE_NAME,
        builder.sample_log_uniform(2, 100),
        noise=builder.sample_log_uniform(0.02, 0.2),
        events=holidays,
    )
    is_counted, amplitude = builder.sample_bernoulli(0.65), builder.sample_log_uniform(0.1, 0.8)
    size = builder.sample_log_uniform(0.1, 300)
    noise_range = (0.02, 0.4) if is_counted else (0.005, 0.1)
    sensor_noise = builder.sample_log_uniform(*noise_range)
    day_profile = _sample_periodic_profile(rng, steps_per_day, amplitude)
    night_depth = rng.uniform(0, 4)
    if is_counted and steps_per_day > 1:  # counts fall towards zero for part of the day
        day_profile -= night_depth * np.exp(-(((np.arange(steps_per_day) / steps_per_day - 0.5) / 0.11) ** 4))
    weekday_offsets = np.array([0, 0, 0, 0, 0, *rng.normal(-0.4 * amplitude, 0.3 * amplitude, 2)])
    start = int(rng.integers(7 * steps_per_day))

    def sample_sensor() -> Fields:
        week_profile = (
            weekday_offsets[:, None] + day_profile + _sample_periodic_profile(rng, steps_per_day, 0.4 * amplitude)
        )
        profile = np.roll(week_profile.ravel(), start)[: builder.steps]
        reporting = {
            "profile": np.exp(profile).tolist(),
            "noise": sensor_noise * rng.lognormal(0, 0.3),
            "counts": is_counted,
        }
        return {"exponential": True, "gain": size * rng.lognormal(0, 1), **reporting}

    _add_diffusion_network(
        builder,
        node_count,
        sample_sensor,
        time_constant=builder.sample_log_uniform(0.5, 8),
        noise=builder.sample_log_uniform(0.03, 0.3),
        lag=builder.sample_log_uniform(0.5, 6),
    )


def add_ambient_network(builder: StoreNetworkBuilder, node_count: int) -> None:
    """Add temperature, pollution, pressure or speed: slow variation that may be skewed or clipped."""
    rng = builder.rng
    cycle = None
    if builder.sample_bernoulli(0.6):
        cycle = (builder.sample_log_uniform(0.1, 3), choose_random(rng, (12, 24, 24, 48, 96, 365)))
    fronts = builder.sample_events(
        rng.poisson(builder.steps / 80), choose_random(rng, (-2, 2)), builder.sample_log_uniform(6, 60), "pulse"
    )
    builder.add_store(
        COMMON_CAUSE_NAME,
        builder.sample_log_uniform(3, 300),
        noise=builder.sample_log_uniform(0.2, 2),
        wave=cycle,
        events=fronts,
    )
    style = choose_random(
        rng, ({}, {}, {"exponential": True, "power": 0.4}, {"floor": 0.0}, {"ceiling": 0.0, "overflow": 0.1})
    )
    size, sensor_noise = builder.sample_log_uniform(0.1, 300), builder.sample_log_uniform(0.003, 0.2)

    def sample_sensor() -> Fields:
        return {
            "gain": size,
            "noise": sensor_noise,
            "resolution": size * builder.sample_log_uniform(0.002, 0.15),
            **style,
        }

    _add_diffusion_network(
        builder,
        node_count,
        sample_sensor,
        time_constant=builder.sample_log_uniform(1, 30),
        noise=builder.sample_log_uniform(0.1, 1.5),
        lag=builder.sample_log_uniform(1, 12),
    )


def _add_diffusion_network(
    builder: StoreNetworkBuilder,
    node_count: int,
    sample_sensor: Callable[[], Fields],
    time_constant: float,
    noise: float,
    lag: float,
) -> None:
    rng = builder.rng
    graph = sample_graph(choose_random(rng, TOPOLOGIES), node_count, rng)
    for node in graph:
        parents = list(graph.predecessors(node))
        parent_weight = rng.uniform(0.4, 0.95) if parents else 0.0
        for parent in parents:
            builder.add_edge(str(parent), str(node), parent_weight / len(parents), lag * rng.lognormal(0, 0.5))
        builder.add_edge(
            COMMON_CAUSE_NAME, str(node), (1 - parent_weight) * rng.uniform(0.7, 1.3), lag * rng.uniform(0, 0.5)
        )
        node_noise = noise * (1 - parent_weight) * rng.lognormal(0, 0.3)
        incidents = builder.sample_events(
            rng.poisson(builder.steps / 250),
            choose_random(rng, (-3, 3, 3)) * node_noise,
            2 * time_constant,
            "recession",
        )
        builder.add_store(
            str(node),
            time_constant * rng.lognormal(0, 0.4) * (1 - parent_weight),
            level=node_noise * rng.normal(),
            noise=node_noise,
            events=incidents,
            sensor=sample_sensor(),
        )


def _sample_periodic_profile(rng: np.random.Generator, period: int, size: float) -> np.ndarray:
    """Draw a smooth cycle [period] whose standard deviation is about `size`."""
    harmonics = np.arange(1, min(4, period // 2) + 1)[:, None]
    angles = 2 * np.pi * (harmonics * np.arange(period) / period + rng.random(harmonics.shape))
    return size * (rng.normal(0, 1.2, harmonics.shape) / harmonics * np.cos(angles)).sum(0)
