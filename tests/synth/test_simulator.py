"""The simulator against theory."""

import numpy as np
import pytest
import torch
from scipy import stats

from streasoner import InputError, NetworkSDE, Scenario, simulate, simulate_many
from synth.generators.domain import load_domain
from synth.generators.dynamic import SHAPE_GEOMETRY, EventDesign, build_event
from synth.generators.procedural import sample_scenario
from synth.sde.integrator import draw_noise, integrate
from synth.sde.noise import TAIL_START, fill_normal
from synth.sde.system import compile_scenario


def create_scenario(nodes, edges=(), **settings):
    return Scenario.parse({"steps": 60, "nodes": nodes, "edges": edges} | settings, "test")


def create_source(name="a", diffusion=None, events=(), initial=None, **drift):
    node = {"name": name, "kind": "source", "drifts": [drift], "events": events, "initial": initial}
    return node | {"diffusion": diffusion or {}}


def create_full_scenario(coupling, lag=1.5):
    """Every drift, diffusion and event shape, a changing drift and a changing edge."""
    events = [{"start": 3 + 9 * n, "duration": 5, "size": 2, "shape": s} for n, s in enumerate(("pulse", "plateau"))]
    wave = {"kind": "sinusoidal", "baseline": 9, "amplitude": 2, "omega": 0.3, "phase": 1, "start": 12}
    nodes = [
        create_source("a", {"sigma": 0.2}, events) | {"drifts": [{"baseline": 10, "kappa": 0.4}, wave]},
        create_source("b", {"kind": "sqrt", "sigma": 0.1}, initial=2, kind="logistic", baseline=8, rate=0.2),
        create_source(
            "c", {"sigma": 0.1}, [{"start": 4, "duration": 6, "size": 1, "shape": "recession"}], kind="constant"
        ),
        {"name": "d", "drifts": [{"kappa": 0.9}], "diffusion": {"kind": "proportional", "sigma": 0.05, "alpha": 0.2}},
    ]
    edges = [
        {"source": "a", "target": "d", "lag": lag, "schedule": [{"start": 10, "stop": 20, "multiplier": 0.3}]},
        {"source": "b", "target": "d", "lag": 4, "weight": 0.5},
        {"source": "d", "target": "a", "lag": 2, "weight": 0.1},
    ]
    return create_scenario(nodes, edges, coupling=coupling, steps=30, seed=3)


def test_draws_are_standard_normal_into_the_tails_and_independent():
    draws = np.empty(4_000_000)
    fill_normal(12345, 0, draws)
    assert stats.kstest(draws[:500_000], "norm").pvalue > 0.01
    for limit in (2, 3, TAIL_START, 4.2):
        assert stats.binomtest(int((abs(draws) > limit).sum()), len(draws), 2 * stats.norm.sf(limit)).pvalue > 0.001
    assert abs(draws.var() - 1) < 0.003
    assert max(abs(np.mean(draws[lag:] * draws[:-lag])) for lag in (1, 2, 10)) < 0.002


@pytest.mark.parametrize(
    ("diffusion", "variance"),
    [
        ({"sigma": 0.7}, 0.7**2 / (2 * 0.5)),  # Ornstein-Uhlenbeck: σ² / 2κ
        ({"kind": "sqrt", "sigma": 0.3}, 0.3**2 * 20 / (2 * 0.5)),  # Cox-Ingersoll-Ross: σ²μ / 2κ
        ({"kind": "proportional", "sigma": 0.2, "alpha": 0.5}, (0.2 * 11) ** 2 / (2 * 0.5 - 0.1**2)),
    ],
)
def test_stationary_mean_and_variance(diffusion, variance):
    values = simulate(
        create_scenario([create_source(diffusion=diffusion, baseline=20, kappa=0.5)], steps=100_000, substeps=32)
    ).values
    assert values.mean() == pytest.approx(20, abs=0.05)
    assert values.var() == pytest.approx(variance, rel=0.03)


def test_drifts_follow_their_exact_solutions():
    nodes = [
        create_source("decay", initial=9, baseline=4, kappa=0.2),
        create_source("logistic", initial=1, kind="logistic", baseline=10, rate=0.2),
        create_source("constant", kind="constant", baseline=3, rate=0.5),
        create_source("wave", kind="sinusoidal", baseline=5, kappa=0.8, amplitude=2, omega=0.4, phase=1),
    ]
    values, t = simulate(create_scenario(nodes, substeps=1024)).values, np.arange(60)
    np.testing.assert_allclose(values[:3], [4 + 5 * np.exp(-0.2 * t), 10 / (1 + 9 * np.exp(-0.2 * t)), 3 + t / 2], 1e-3)
    steady = 5 + 2 * 0.8 / np.hypot(0.8, 0.4) * np.sin(0.4 * t + 1 - np.arctan2(0.4, 0.8))
    np.testing.assert_allclose(values[3, 15:], steady[15:], 1e-3)


@pytest.mark.parametrize("coupling", ["diffusive", "additive"])
@pytest.mark.parametrize("lag", [0, 1, 7, 23])
def test_an_impulse_arrives_exactly_at_its_lag(coupling, lag):
    nodes = [create_source(events=[{"start": 10, "duration": 1, "size": 5, "shape": "plateau"}]), {"name": "b"}]
    values = simulate(create_scenario(nodes, [{"source": "a", "target": "b", "lag": lag}], coupling=coupling)).values
    assert [np.flatnonzero(row)[0] for row in values] == [11, 11 + lag]


def test_coupling_sums_or_averages_inflows_and_skips_closed_edges():
    nodes = [create_source("a", baseline=3), create_source("b", baseline=5), {"name": "c", "drifts": [{"kappa": 1}]}]
    closed = [{"start": 20, "stop": 60, "multiplier": 0}]
    edges = [{"source": "a", "target": "c", "schedule": closed}, {"source": "b", "target": "c"}]
    additive = simulate(create_scenario(nodes, edges, coupling="additive"))
    np.testing.assert_allclose(additive.values[2, [0, 20, 59]], [8, 8, 5])
    np.testing.assert_allclose(simulate(create_scenario(nodes, edges)).values[2, [0, 20, 59]], [8 / 3, 8 / 3, 5 / 2])
    assert additive.links == ((0, 2, 0, 20), (1, 2, 0, None))


@pytest.mark.parametrize(
    ("diffusion", "order"), [({"sigma": 0.5}, 1.0), ({"kind": "proportional", "sigma": 0.01, "alpha": 80}, 0.5)]
)
def test_strong_order_of_convergence(diffusion, order):
    """Euler-Maruyama has order 1 for additive noise and 1/2 otherwise. The 300 pairs of nodes are 300 samples."""
    nodes = [create_source(str(n), diffusion, initial=2, baseline=1, kappa=0.5) for n in range(600)]
    edges = [{"source": str(n), "target": str(n + 300), "lag": 0.5, "weight": 0.3} for n in range(300)]
    fine = np.random.default_rng(0).standard_normal((2 * 4096, 600))

    def integrate_to_end(substeps):
        noise = fine.reshape(2 * substeps, -1, 600).sum(1) / np.sqrt(4096 / substeps)
        return integrate(compile_scenario(create_scenario(nodes, edges, steps=3, substeps=substeps)), noise)[:, -1]

    substeps, exact = np.array([16, 32, 64, 128, 256]), integrate_to_end(4096)
    errors = [np.abs(integrate_to_end(int(count)) - exact).mean() for count in substeps]
    assert -np.polyfit(np.log(substeps), np.log(errors), 1)[0] == pytest.approx(order, abs=0.1)


@pytest.mark.parametrize(("coupling", "lag"), [("diffusive", 1.5), ("additive", 0)])
def test_both_integrators_agree_on_shared_noise(coupling, lag):
    scenario = create_full_scenario(coupling, lag)
    system = compile_scenario(scenario)
    np.testing.assert_allclose(NetworkSDE(scenario)()[0].detach(), simulate(scenario).values, atol=1e-10)
    noise = np.random.default_rng(1).standard_normal((2, *draw_noise(system).shape))
    paths = NetworkSDE(scenario)(torch.from_numpy(noise)).detach()
    np.testing.assert_allclose(paths, [integrate(system, path_noise) for path_noise in noise], atol=1e-10)


def test_the_gradient_in_an_edge_weight_matches_finite_differences():
    scenario = create_full_scenario("diffusive")
    sde, system = NetworkSDE(scenario), compile_scenario(scenario)
    sde().square().sum().backward()
    up, down = (integrate(system._replace(weights=system.weights + np.array([0, h, 0]))) for h in (1e-6, -1e-6))
    assert sde.w.grad[:, 1].sum().item() == pytest.approx(((up**2).sum() - (down**2).sum()) / 2e-6, rel=1e-5)


def test_a_seed_gives_the_same_data_on_any_number_of_threads():
    rivers = load_domain("rivers")
    scenarios = [sample_scenario(rivers, 3 + n % 5, 60 + n, n % 2, np.random.default_rng(n)) for n in range(24)]
    for threads in (1, 2, 7):
        for scenario, observation in zip(scenarios, simulate_many(scenarios, threads), strict=True):
            np.testing.assert_array_equal(observation.values, simulate(scenario).values)
    assert not np.allclose(simulate(scenarios[0].model_copy(update={"seed": 1})).values, simulate(scenarios[0]).values)


def test_each_sensor_corruption_has_its_configured_size():
    nodes = [
        create_source(kind="sinusoidal", baseline=50, amplitude=5, omega=0.1),
        create_source("b") | {"hidden": True},
    ]

    def simulate_with(**mess):
        return simulate(create_scenario(nodes, [{"source": "b", "target": "a"}], steps=20_000, mess=mess))

    clean = simulate_with()
    assert (clean.names, clean.links) == (("a",), ())
    assert 1 - simulate_with(gaps=0.1).mask.mean() == pytest.approx(0.1, abs=0.015)
    assert (simulate_with(outliers=0.02).values != clean.values).mean() == pytest.approx(0.02, abs=0.004)
    np.testing.assert_array_equal(simulate_with(resolution=0.5).values, np.round(clean.values * 2) / 2)
    assert stats.kurtosis((simulate_with(heavy_tails=0.01).values - clean.values)[0]) > 3
    times = simulate_with(jitter=0.3).times
    assert np.diff(times).min() > 0 and np.abs(times - np.arange(20_000)).max() == 0.25


CYCLE_EDGES = [{"source": "a", "target": "b"}, {"source": "b", "target": "a"}]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": [{"source": "a", "target": "z"}]}, "edges.0.target: unknown node 'z'"),
        ({"edges": [{"source": "a", "target": "b", "lag": -1}]}, "edges.0.lag"),
        ({"edges": [{"source": "a", "target": "b", "lag": 1e12}]}, "edges.0.lag"),
        ({"edges": [{"source": "a", "target": "b", "weight": 50}]}, "substeps: node 'b'"),
        ({"edges": CYCLE_EDGES, "coupling": "additive"}, "edges: unstable"),
        ({"steps": 10**9}, "steps: .* limit"),
        ({"step_s": 1}, "nearest valid one is 'steps'"),
        ({"nodes": [create_source(kappa=-1)]}, "nodes.0.drifts.0.kappa"),
        ({"nodes": [create_source(baseline=float("nan"))]}, "nodes.0.drifts.0.baseline"),
        ({"nodes": [create_source(), create_source()]}, "used twice"),
        ({"format_version": 2}, "format_version"),
    ],
)
def test_invalid_scenario_raises_with_field_path(changes, message):
    with pytest.raises(InputError, match=message):
        create_scenario(**{"nodes": [create_source(), {"name": "b"}]} | changes)


@pytest.mark.parametrize("seed", range(20))
def test_additive_cycles_are_rejected_exactly_when_spectral_radius_reaches_one(seed):
    gains = np.random.default_rng(seed).uniform(-0.5, 1.2, (4, 4)).clip(0) * (1 - np.eye(4))
    nodes = [create_source(str(n), kappa=1) for n in range(4)]
    edges = [{"source": str(a), "target": str(b), "weight": gains[a, b]} for a, b in np.argwhere(gains)]
    if np.abs(np.linalg.eigvals(gains)).max() < 1:
        assert np.isfinite(simulate(create_scenario(nodes, edges, coupling="additive")).values).all()
    else:
        with pytest.raises(InputError, match="unstable"):
            create_scenario(nodes, edges, coupling="additive")


def test_divergence_raises():
    with pytest.raises(InputError, match="'a' diverges at step"):
        simulate(create_scenario([create_source(initial=-1, kind="logistic", baseline=5, rate=0.5)]))


def test_scenario_file_keeps_names_as_typed_and_names_an_invalid_field(tmp_path):
    path = tmp_path / "scenario.yaml"
    path.write_text(
        "steps: 10\nnodes: [{name: 01234567}, {name: 2024-02-30}]\nedges: [{source: 01234567, target: 2024-02-30}]"
    )
    assert simulate(Scenario.load(path)).names == ("01234567", "2024-02-30")
    path.write_text("steps: 2024-13-45\nnodes: [{name: a}]")
    with pytest.raises(InputError, match=r"scenario\.yaml: steps"):
        Scenario.load(path)


@pytest.mark.parametrize("shape", SHAPE_GEOMETRY)
def test_event_has_its_designed_peak_time_height_and_width(shape):
    event = build_event(EventDesign(0, peak_time=50, width=20, height=2), shape, rate=16)
    values = simulate(create_scenario([create_source(events=[event], kappa=16)], steps=300, substeps=32)).values[0]
    assert (values.argmax(), values.max(), (values > 1).sum()) == pytest.approx((50, 2, 20), rel=0.06)
