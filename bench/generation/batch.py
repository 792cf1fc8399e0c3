"""One worker's job. A scenario's items are a pure function of the settings, the seed, the split and its index."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from bench.config import BlendedNetwork, DataSettings, Suite
from bench.dynamic_simulation import sample_simulation, sample_size
from bench.formats.parquet import Tables, to_tables
from bench.generation import long_series
from bench.generation.excerpts import ExcerptSource
from bench.generation.field import generate_field_items
from bench.generation.hard_questions import HardQuestionGenerator
from bench.generation.measured_blend import generate_measured_items
from bench.generation.questions import CandidateCounts, QuestionGenerator
from bench.item import SPLITS, Item
from bench.simulation import SimulationResult
from bench.tasks.registry import RegisteredTask, get_registered_tasks, set_registered_tasks
from synth.generators.domain import Domain, Vocabulary
from synth.generators.field import sample_field
from synth.generators.procedural import choose_random, sample_scenario
from synth.scenario import Scenario

NetworkPaths = tuple[str, str | None]  # series, graph


@dataclass(frozen=True)
class ScenarioBatch:
    """Consecutive scenarios of one split.

    Attributes:
        settings: The dataset's settings.
        domains: The loaded domains, by the name or path that the suites use.
        seed: The dataset's seed.
        split: The name of the split.
        indices: The scenarios' indices within the split.
        scenarios: If not empty, one scenario per index, used in place of sampled ones.
        networks: The measured networks that the settings blend in.
        registered_tasks: The registrations of the process that created the batch, which a worker process lacks.
    """

    settings: DataSettings
    domains: dict[str, Domain]
    seed: int
    split: str
    indices: range
    scenarios: tuple[Scenario, ...] = ()
    networks: dict[NetworkPaths, ExcerptSource] = field(default_factory=dict)
    registered_tasks: tuple[RegisteredTask, ...] = field(default_factory=get_registered_tasks)

    def generate_items(self) -> tuple[list[list[Item]], CandidateCounts]:
        """Return the items of each scenario, and the counts of proposed and dropped questions."""
        set_registered_tasks(self.registered_tasks)
        counts: CandidateCounts = Counter()
        return [self._apply_split_settings(self._generate_scenario(index, counts)) for index in self.indices], counts

    def generate_tables(self) -> tuple[Tables, CandidateCounts]:
        """Return the result of `generate_items` as Arrow tables."""
        items_by_scenario, counts = self.generate_items()
        return to_tables(items_by_scenario), counts

    def create_rng(self, index: int) -> np.random.Generator:
        """Return the random generator of the scenario at `index`."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(SPLITS.index(self.split), index)))

    def _generate_scenario(self, index: int, counts: CandidateCounts) -> list[Item]:
        rng, name, settings = self.create_rng(index), f"{self.seed}-{self.split}-{index}", self.settings
        if self.scenarios:
            scenario = self.scenarios[self.indices.index(index)]
        else:
            source = settings.select_source(self.split, index)
            if isinstance(source, BlendedNetwork):
                network = self.networks[source.series, source.graph]
                return generate_measured_items(network, source, name, self.split, settings, rng)
            settings = settings.model_copy(update={"suite": source.suite, "train_questions": source.train_questions})
            if settings.suite.long:
                return long_series.generate_long_items(name, self.split, settings, rng)
            if settings.suite.difficulty:
                dynamic = sample_simulation(settings.suite, settings.suite.difficulty, self.domains, rng)
                return HardQuestionGenerator(dynamic, name, self.split, settings, rng, counts).generate_items()
            scenario = self._sample_scenario(settings.suite, rng)
        if any(node.sensor for node in scenario.nodes):  # the other question types assume that the state is observed
            return generate_field_items(scenario, name, self.split, settings, rng)
        words = next((domain.words for domain in self.domains.values() if domain.name == scenario.domain), Vocabulary())
        simulation = SimulationResult(scenario, words)
        return QuestionGenerator(simulation, name, self.split, settings, rng, counts).generate_items()

    def _sample_scenario(self, suite: Suite, rng: np.random.Generator) -> Scenario:
        if suite.networks:
            return sample_field(choose_random(rng, suite.networks), *sample_size(suite, rng), rng)
        return sample_scenario(self.domains[choose_random(rng, suite.domains)], *sample_size(suite, rng), rng)

    def _apply_split_settings(self, items: list[Item]) -> list[Item]:
        overrides = self.settings.get_split_settings(self.split)
        if overrides.unsolved_only:
            items = [item for item in items if item.kind == "forecast" or not item.trace]
        if not overrides.traces:
            items = [replace(item, trace="") for item in items]
        return items
