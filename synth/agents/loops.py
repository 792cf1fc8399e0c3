"""The two judged loops: writer, parser and scenario judge; then dynamics, adjacency, simulation and parameter judge."""

from dataclasses import dataclass, field

import numpy as np

from synth.agents import prompts, schemas
from synth.agents.prompts import ScenarioSpec
from synth.agents.scenario_builder import build_scenario
from synth.common.errors import InputError
from synth.common.schema import Schema
from synth.llm_client import Endpoint, InvalidResponseError, Message
from synth.scenario import Scenario
from synth.sde.simulation import simulate


@dataclass(frozen=True)
class JudgeFeedback:
    """A rejection: the judge or check that made it, and its reason."""

    by: str
    reason: str


@dataclass
class ScenarioGenerationResult:
    """The result of one attempt. If `scenario` is None, the last of `rejections` is the cause."""

    spec: ScenarioSpec
    story: str = ""
    scenario: Scenario | None = None
    rejections: list[JudgeFeedback] = field(default_factory=list)


@dataclass
class Agent:
    """One role. It keeps its last completion, so that feedback leads to a revision and not to a new draft."""

    endpoint: Endpoint
    rng: np.random.Generator
    max_tokens: int
    last_completion: str = ""

    def generate_text(self, prompt: str, feedback: str = "") -> str:
        """Return a free-text completion without its think block, or raise `InvalidResponseError` if it is empty."""
        messages = self._build_messages(prompt, feedback)
        response = self.endpoint.complete(messages, max_tokens=self.max_tokens, seed=self._draw_seed())
        self.last_completion = response.text.rpartition("</think>")[2].partition("<think>")[0].strip()
        if not self.last_completion:
            raise InvalidResponseError(f"the story is empty; a reasoning model may need max_tokens > {self.max_tokens}")
        return self.last_completion

    def generate_object[Model: Schema](self, prompt: str, schema: type[Model], feedback: str = "") -> Model:
        """Return a completion that matches `schema`, or raise `InvalidResponseError`."""
        messages = self._build_messages(prompt + prompts.format_schema_instruction(schema), feedback)
        result = self.endpoint.complete_structured(messages, schema, max_tokens=self.max_tokens, seed=self._draw_seed())
        self.last_completion = result.model_dump_json()
        return result

    def _build_messages(self, prompt: str, feedback: str) -> list[Message]:
        turns = [("user", prompt)]
        if feedback:
            turns += [("assistant", self.last_completion), ("user", prompts.build_revision_prompt(feedback))]
        return [{"role": role, "content": content} for role, content in turns]

    def _draw_seed(self) -> int:
        return int(self.rng.integers(2**30))


def generate_scenario(endpoint: Endpoint, spec: ScenarioSpec, rounds: int, max_tokens: int) -> ScenarioGenerationResult:
    """Run both loops for one scenario.

    Args:
        endpoint: The model that plays every agent.
        spec: The requested properties.
        rounds: The maximum number of rounds of each loop.
        max_tokens: The token limit of each completion.

    Returns:
        The result, with a scenario only if both judges approved.

    Raises:
        EndpointError: If the server is unusable.
    """
    result = ScenarioGenerationResult(spec)
    rng = np.random.default_rng(spec.seed)
    writer, parser, scenario_judge, dynamics, adjacency, parameter_judge = (
        Agent(endpoint, rng, max_tokens) for _ in range(6)
    )
    try:
        if structure := _run_structure_loop(writer, parser, scenario_judge, result, rounds):
            result.scenario = _run_parameter_loop(dynamics, adjacency, parameter_judge, structure, result, rounds)
    except InvalidResponseError as error:
        result.rejections.append(JudgeFeedback("reply check", str(error)))
    return result


def _run_structure_loop(
    writer: Agent, parser: Agent, judge: Agent, result: ScenarioGenerationResult, rounds: int
) -> schemas.Structure | None:
    schema = schemas.build_structure_schema(result.spec.nodes)
    feedback, rewrite_story = "", True
    for _ in range(rounds):
        if rewrite_story:
            result.story = writer.generate_text(prompts.build_writer_prompt(result.spec), feedback)
        parser_feedback = "" if rewrite_story else feedback
        completion = parser.generate_object(prompts.build_parser_prompt(result.story), schema, parser_feedback)
        structure = schemas.Structure.from_completion(completion)
        if error := structure.find_error():
            # The error may be the story's or the parser's, so the two agents revise in turn.
            rejection, rewrite_story = JudgeFeedback("validation", error), not rewrite_story
        else:
            prompt = prompts.build_scenario_judge_prompt(result.story, structure)
            verdict = judge.generate_object(prompt, schemas.ScenarioVerdict)
            if verdict.approved:
                return structure
            rejection, rewrite_story = JudgeFeedback("scenario judge", verdict.reason), verdict.at_fault != "parser"
        result.rejections.append(rejection)
        feedback = rejection.reason
    return None


def _run_parameter_loop(
    dynamics: Agent,
    adjacency: Agent,
    judge: Agent,
    structure: schemas.Structure,
    result: ScenarioGenerationResult,
    rounds: int,
) -> Scenario | None:
    story, step_count = result.story, result.spec.steps
    node_schema = schemas.build_dynamics_schema(structure, step_count)
    edge_schema = schemas.build_adjacency_schema(structure, step_count)
    feedback = ""
    for _ in range(rounds):
        prompt = prompts.build_dynamics_prompt(story, structure, step_count)
        nodes = dynamics.generate_object(prompt, node_schema, feedback)
        prompt = prompts.build_adjacency_prompt(story, structure, step_count, nodes)
        edges = adjacency.generate_object(prompt, edge_schema, feedback)
        try:
            scenario = build_scenario(result.spec, structure, nodes, edges)
            observation = simulate(scenario)
        except InputError as error:
            rejection = JudgeFeedback("simulator", str(error))
        else:
            prompt = prompts.build_parameter_judge_prompt(story, structure, (nodes, edges), observation)
            verdict = judge.generate_object(prompt, schemas.Verdict)
            if verdict.approved:
                return scenario
            rejection = JudgeFeedback("parameter judge", verdict.reason)
        result.rejections.append(rejection)
        feedback = rejection.reason
    return None
