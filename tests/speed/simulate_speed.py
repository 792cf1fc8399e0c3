"""`simulate`: 1,024 different scenarios of 10 nodes and 1,152 Euler steps. Only streasoner's have lags.

Both sides start from coefficient arrays and draw their own noise.
"""

import numpy as np

from tests.speed.harness import measure, summarize, time_lap

NODE_COUNT, LAP_COUNT = 10, 12


def build_systems(scenario_count, step_count):
    from synth.scenario import Scenario
    from synth.sde.system import compile_scenario

    rng = np.random.default_rng(0)
    for seed in range(scenario_count):
        wave = {"kind": "sinusoidal", "baseline": 10, "amplitude": 2, "omega": rng.uniform(0.1, 0.3)}
        nodes = [
            {
                "name": str(node),
                "kind": "source" if node < 2 else "propagation",
                "drifts": [{"kappa": rng.uniform(0.1, 0.3)} | (wave if node < 2 else {"baseline": 10})],
                "diffusion": {"sigma": rng.uniform(0.05, 0.1)},
                "coupling": 0.3,
            }
            for node in range(NODE_COUNT)
        ]
        edges = [
            {"source": str(parent), "target": str(node), "lag": int(rng.integers(1, 9)), "weight": rng.uniform(0.5, 1)}
            for node in range(2, NODE_COUNT)
            for parent in rng.choice(node, 1 + node % 2, replace=False)
        ]
        settings = {"steps": step_count + 1, "substeps": 1, "seed": seed, "nodes": nodes, "edges": edges}
        yield compile_scenario(Scenario.parse(settings, "benchmark"))


def time_ours(scenario_count, step_count):
    from synth.sde.integrator import integrate_many

    systems = list(build_systems(scenario_count, step_count))
    integrate_many(systems[:8])
    for _ in range(LAP_COUNT):
        with time_lap():
            integrate_many(systems)


def time_peer(scenario_count, step_count):
    import torch
    import torchsde

    systems = list(build_systems(scenario_count, step_count))
    drifts = torch.tensor(np.array([system.drifts for system in systems]))
    level, slope, _, amplitude, omega, _ = drifts[..., 3:].permute(2, 0, 1).contiguous()
    sigma = torch.tensor(np.array([system.diffusion[0] for system in systems]))
    start = torch.tensor(np.array([system.initial for system in systems]))
    matrix = np.zeros((scenario_count, NODE_COUNT, NODE_COUNT))
    for index, system in enumerate(systems):
        matrix[index, system.edges[1], system.edges[0]] = system.weights
    matrix = torch.tensor(matrix) + torch.diag_embed(slope - torch.tensor(matrix.sum(2)))

    class Network:
        noise_type, sde_type = "diagonal", "ito"

        def f(self, t, x):
            return level + amplitude * torch.sin(omega * t) + torch.bmm(matrix, x[..., None])[..., 0]

        def g(self, t, x):
            return sigma

    def integrate(count):
        times = torch.arange(count + 1, dtype=torch.float64)
        # Telling the Brownian motion the step size is the speed-up that torchsde's docs give for fixed steps.
        noise = torchsde.BrownianInterval(0.0, float(count), start.shape, torch.float64, dt=1.0)
        with torch.inference_mode():
            torchsde.sdeint(Network(), start, times, bm=noise, method="euler", dt=1.0)

    integrate(16)
    for _ in range(LAP_COUNT):
        with time_lap():
            integrate(step_count)


def run_benchmarks(smollm, quick):
    if not smollm:
        options = {"scenario_count": 1024, "step_count": 1152}
        ours, peer = measure(time_ours, **options), measure(time_peer, **options)
        yield summarize("simulate", "torchsde.sdeint, batched Euler, without lags", ours, peer, options)
