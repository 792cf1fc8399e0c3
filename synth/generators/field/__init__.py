"""Scenarios with the scale and variety of measured networks, for forecast and direction questions."""

import numpy as np

from synth.generators.domain import Network
from synth.generators.field.builder import StoreNetworkBuilder
from synth.generators.field.runoff import add_runoff_network
from synth.generators.field.spreading import add_ambient_network, add_contagion_network, add_demand_network
from synth.scenario import Scenario, SensorCorruption

_BUILDERS = {
    "runoff": add_runoff_network,
    "contagion": add_contagion_network,
    "demand": add_demand_network,
    "ambient": add_ambient_network,
}


def sample_field(network: Network, node_count: int, steps: int, messy: bool, rng: np.random.Generator) -> Scenario:
    """Draw a field scenario.

    Args:
        network: The kind of network.
        node_count: The number of observed nodes.
        steps: The length of the series.
        messy: Whether it has missing values, and possibly outliers.
        rng: The source of randomness.
    """
    builder = StoreNetworkBuilder(steps, rng)
    _BUILDERS[network](builder, node_count)
    mess = SensorCorruption()
    if messy:
        mess = SensorCorruption(gaps=builder.sample_log_uniform(0.002, 0.1), outliers=0.002 * (rng.random() < 0.3))
    return builder.build_scenario(network, mess)
