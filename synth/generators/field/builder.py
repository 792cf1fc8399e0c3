"""Builds a scenario as a network of linear stores that drain into one another."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from synth.scenario import Scenario, SensorCorruption

SUBSTEPS = 3
MIN_TIME_CONSTANT = 0.4  # steps; a store that empties faster is unstable with these sub-steps

Fields = dict[str, Any]


@dataclass
class StoreNetworkBuilder:
    """Collects the nodes and edges of a scenario with `steps` steps."""

    steps: int
    rng: np.random.Generator
    nodes: list[Fields] = field(default_factory=list)
    edges: list[Fields] = field(default_factory=list)

    def sample_log_uniform(self, low: float, high: float) -> float:
        """Draw a number between `low` and `high`, uniformly in its logarithm."""
        return low * (high / low) ** self.rng.random()

    def sample_bernoulli(self, probability: float) -> bool:
        """Return True with `probability`."""
        return self.rng.random() < probability

    def add_store(
        self,
        name: str,
        time_constant: float,
        *,
        level: float = 0.0,
        noise: float = 0.0,
        relative_noise: float = 0.0,
        wave: tuple[float, float] | None = None,
        events: list[Fields] | None = None,
        initial: float | None = None,
        sensor: Fields | None = None,
    ) -> None:
        """Add a node that relaxes to `level` plus its weighted inflows.

        Args:
            name: The node's name.
            time_constant: The relaxation time, in steps.
            level: The equilibrium without inflows.
            noise: The stationary standard deviation.
            relative_noise: The same as a fraction of the state.
            wave: The amplitude and the period of an oscillation.
            events: Fields of `Event`, where `size` is the height at which the state would settle.
            initial: The value up to step 0.
            sensor: Fields of `Sensor`. None makes the node hidden.
        """
        kappa = 1 / max(time_constant, MIN_TIME_CONSTANT)
        drift: Fields = {"baseline": level, "kappa": kappa}
        if wave:
            omega = 2 * math.pi / wave[1]
            amplitude = wave[0] * math.hypot(1, omega / kappa)  # compensates for the store's damping
            drift |= {"kind": "sinusoidal", "amplitude": amplitude, "omega": omega, "phase": self.rng.uniform(0, 6.28)}
        floor = noise or 1e-6 * relative_noise
        alpha = relative_noise / floor if floor else 0.0
        self.nodes.append(
            {
                "name": name,
                "kind": "source" if wave or events else "propagation",
                "drifts": [drift],
                "diffusion": {"kind": "proportional", "sigma": floor * math.sqrt(2 * kappa), "alpha": alpha},
                "coupling": kappa,
                "events": [event | {"size": kappa * event["size"]} for event in events or ()],
                "initial": initial,
                "hidden": sensor is None,
                "sensor": sensor,
            }
        )

    def add_edge(self, source: str, target: str, weight: float = 1.0, lag: float = 0.0) -> None:
        """Add an edge between two node names."""
        self.edges.append({"source": source, "target": target, "weight": weight, "lag": lag})

    def sample_events(self, count: int, size: float, duration: float, shape: str) -> list[Fields]:
        """Draw `count` events at uniform times, log-normally around `size` and `duration`."""
        return [
            {
                "start": self.rng.uniform(0, self.steps),
                "duration": max(1.0, duration * self.rng.lognormal(0, 0.6)),
                "size": size * self.rng.lognormal(0, 0.5),
                "shape": shape,
            }
            for _ in range(count)
        ]

    def build_scenario(self, network: str, mess: SensorCorruption) -> Scenario:
        """Return the validated scenario, with `network` as its domain."""
        return Scenario.model_validate(
            {
                "domain": network,
                "steps": self.steps,
                "substeps": SUBSTEPS,
                "coupling": "additive",
                "seed": int(self.rng.integers(2**63)),
                "nodes": self.nodes,
                "edges": self.edges,
                "mess": mess,
            }
        )
