"""The base class of the `hard` question templates.

A template first finds several cases that would each make a valid question, builds one option set from all of them, and
then picks the case to ask uniformly. So neither the text nor the graph favours one of those options.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from bench.dynamic_simulation import DynamicSimulation
from bench.item import Query
from bench.simulation import SimulationResult
from bench.tasks.event_solvers import eliminate_option, solve_from_events
from bench.tasks.regression_solvers import solve_by_regression
from bench.tasks.template import GroundTruth, OptionValue, QuestionTemplate, Solution
from bench.timeseries.network_model import get_network_model
from bench.traces.features import ObservationFeatures
from bench.traces.steps import ConclusionStep, EliminationStep, Window

OPTION_COUNT = 4
EVIDENCE_STEPS_PER_HOP = 8


class HardTemplate(QuestionTemplate):
    """A question type whose answer comes from a `DynamicSimulation`. It proposes only unambiguous queries."""

    @abstractmethod
    def sample_queries(self, simulation: DynamicSimulation, rng: np.random.Generator) -> Iterator[Query]:
        """Yield queries in random order."""

    @abstractmethod
    def score_option(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> float:
        """Return how well the option holds in `simulation`. The correct option has the highest score."""

    @abstractmethod
    def build_ground_truth(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> GroundTruth:
        """Return `value`, which is the correct option, with the spans that show it."""

    def count_hops(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> int | None:
        """Return the length of the path that the correct option `value` involves, or None if it involves none."""
        return None

    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        for query in self.sample_queries(require_dynamic(simulation), rng):
            yield [query]

    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth:
        dynamic = require_dynamic(simulation)
        value = max(query.claims, key=lambda value: self.score_option(dynamic, query, value))
        return self.build_ground_truth(dynamic, query, value)

    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        return solve_by_regression(self.name, get_network_model(features.observation), query)

    def build_reference_solution(
        self, simulation: SimulationResult, features: ObservationFeatures, query: Query
    ) -> Solution:
        """Prefer reasoning over events. Where that is wrong, quote the regression, if it has steps."""
        value, steps = solve_from_events(self.name, require_dynamic(simulation), query)
        if value != self.compute_ground_truth(simulation, query).value:
            value, steps = self.solve_from_observation(features, query)
        if value is None or not steps:
            return Solution(None)
        return Solution(value, [*steps, ConclusionStep(self.format_option(simulation, query, value))])

    def eliminate_option(
        self, features: ObservationFeatures, query: Query, answer: OptionValue, option_index: int
    ) -> EliminationStep | None:
        return eliminate_option(self.name, get_network_model(features.observation), query, answer, option_index)

    def get_template_fields(self, simulation: SimulationResult, query: Query) -> dict[str, str]:
        """Add `step`, the first step of the query's window."""
        fields = super().get_template_fields(simulation, query)
        if query.window:
            fields["step"] = f"step {query.window[0]}"
        return fields


def require_dynamic(simulation: SimulationResult) -> DynamicSimulation:
    """Return `simulation`, or raise TypeError if it is not a `DynamicSimulation`."""
    if not isinstance(simulation, DynamicSimulation):
        raise TypeError(f"simulation must be a DynamicSimulation, got {type(simulation).__name__}")
    return simulation


def get_evidence_window(simulation: SimulationResult, step: int, hop_count: int) -> Window:
    """Return the steps in which an event that peaks at `step` crosses its last `hop_count` edges."""
    return max(step - EVIDENCE_STEPS_PER_HOP * hop_count - 4, 0), min(step + 5, simulation.observation.steps)
