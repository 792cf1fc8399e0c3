"""Statistics that identify a node's role."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bench.timeseries.network_model import NetworkModel

OSCILLATION_PERIODS = np.arange(6.8, 11.3, 0.1)  # in steps
# A multinomial logistic regression, fitted to 700 validation questions of the `hard` suite. There is one row per role,
# and the columns are those of `compute_role_features` and the intercept.
ROLE_WEIGHTS = np.array(
    [
        [-0.0, -0.2, 0.5, 0.3, 0.5, 0.4],
        [-0.3, 0.8, -1.1, 0.1, -1.1, -0.4],
        [0.4, -0.2, 0.6, 0.4, 0.7, 0.0],
        [-0.1, -0.4, -0.1, -0.8, -0.1, -0.1],
    ]
)


class NodeSignatures(NamedTuple):
    """Statistics of every node, each [nodes].

    Attributes:
        oscillation_period: The period in `OSCILLATION_PERIODS` with the most power in the node's residual.
        oscillation_fraction: The fraction of the residual's variance at that period.
        slowness: The log ratio of the loss with a fast response to that with a slow one.
        roughness: The standard deviation of the band-passed series' changes, relative to that of its anomalies.
        headroom: The distance from the upper quartile to the 97th percentile, relative to the interquartile range.
        spread: The standard deviation of the anomalies.
    """

    oscillation_period: np.ndarray
    oscillation_fraction: np.ndarray
    slowness: np.ndarray
    roughness: np.ndarray
    headroom: np.ndarray
    spread: np.ndarray


@lru_cache(maxsize=16)
def compute_node_signatures(model: NetworkModel) -> NodeSignatures:
    """Return the statistics that distinguish the roles of the nodes of `model`."""
    nodes = range(model.observation.nodes)
    residuals = np.array([model.compute_residual(node) for node in nodes])
    waves = np.exp(2j * np.pi * np.arange(residuals.shape[1])[:, None] / OSCILLATION_PERIODS)
    power = 2 * np.abs(residuals @ waves / residuals.shape[1]) ** 2
    losses = np.array([fit.losses for fit in model.fits]) + 1e-300
    lower, upper, top = np.quantile(model.log_values, [0.25, 0.75, 0.97], axis=1)
    return NodeSignatures(
        oscillation_period=OSCILLATION_PERIODS[power.argmax(1)],
        oscillation_fraction=power.max(1) / (residuals.var(1) + 1e-300),
        slowness=np.log(losses[:, 0] / losses[:, 1]),
        roughness=np.diff(model.band_passed).std(1) / (model.anomalies.std(1) + 1e-300),
        headroom=(top - upper) / (upper - lower + 1e-300),
        spread=model.anomalies.std(1),
    )


def compute_role_features(model: NetworkModel) -> np.ndarray:
    """Return [nodes, 5]: the signatures other than the period, each standardized over the nodes."""
    features = np.column_stack(compute_node_signatures(model)[1:])
    return (features - features.mean(0)) / (features.std(0) + 1e-12)


def score_roles(model: NetworkModel, node: int) -> np.ndarray:
    """Return the logit of each of `synth.generators.domain.ROLES` for `node`."""
    return ROLE_WEIGHTS @ np.append(compute_role_features(model)[node], 1)
