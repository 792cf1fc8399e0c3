"""Asks a model that reads the series, and translates its completion to the user's names and times. Needs torch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from bench.config import RealSettings
from bench.generation.excerpt_questions import FORECAST_TEMPLATES
from bench.item import Item, Span
from bench.item import Query as ItemQuery
from bench.scoring.parsing import extract_answer, extract_reasoning, parse_choice, parse_forecast
from bench.tasks import forecasting
from bench.traces.features import ObservationFeatures
from streasoner.inference import sample
from streasoner.inference.episodes import Trajectory, run_episodes
from streasoner.model import Prompt, Reasoner
from streasoner.qa.analysis import forecasts
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.executor import Target, get_forecast_task, resolve_target
from streasoner.qa.llm import options
from streasoner.qa.llm.templates import select_template
from streasoner.qa.llm.view import WINDOW_LENGTH, View, build_forecast_view, build_pair_view, build_view
from streasoner.qa.parsing.dates import Period
from streasoner.qa.parsing.tokenizer import Tokenizer
from streasoner.qa.parsing.tokens import Clause
from streasoner.qa.query import Query
from streasoner.qa.results import AnalysisResult, Check, Forecast, make_check
from streasoner.qa.verification.claims import Claim, read_claim
from streasoner.qa.verification.quotes import check_quotes
from streasoner.readers.table import normalize_node_name
from synth.common.errors import InputError

PRETRAINED_MAX_NODES, PRETRAINED_MAX_STEPS = 10, 360  # the largest in ST-Bench's training data
MAX_NEW_TOKENS, PRETRAINED_MAX_NEW_TOKENS = 256, 2048
TOKENS_PER_VALUE = 8
OPTION_LETTER = r" \([A-D]\)"
# The domain's nouns in an option, which say nothing about the user's network.
DOMAIN_WORDS = r"^.*?(?=, an? (origin|receiver) whose)|^.* where .* cause "


@dataclass(frozen=True)
class ModelPrediction:
    """A model's answer, in the user's names and times.

    Attributes:
        answer: Empty if none could be parsed.
        checks: Those that need the model's own view: of its quotes and of its forecast.
        segments: What a model that selects segments read, round by round.
    """

    answer: str
    reasoning: str
    prompt: str
    checks: Sequence[Check] = ()
    claim: Claim | None = None
    segments: Sequence[Span] = ()


@dataclass
class ModelRunner:
    """Generates completions, with or without segment selection."""

    reasoner: Reasoner
    max_new_tokens: int
    trajectories: dict[Item, Trajectory] = field(default_factory=dict)

    def complete(self, items: Sequence[Item]) -> list[str]:
        """Return the greedy completion of each item."""
        if selection := self.reasoner.selection:
            seeds = [0] * len(items)
            trajectories = run_episodes(self.reasoner, items, selection, seeds, max_new_tokens=self.max_new_tokens)
            self.trajectories.update(zip(items, trajectories, strict=True))
            return [trajectory.episode.completion for trajectory in trajectories]
        prompts = self.reasoner.encode_batch(items)
        return [group[0].text for group in sample(self.reasoner, prompts, max_new_tokens=self.max_new_tokens)]

    def get_segments(self, item: Item) -> Sequence[Span]:
        """Return the segments that the model selected for `item`."""
        return self.trajectories[item].episode.segments if item in self.trajectories else ()

    def format_prompt(self, item: Item) -> str:
        """Return the prompt of `item`; with segment selection, the last prompt of each role."""
        if trajectory := self.trajectories.get(item):
            turns = trajectory.controller[-1:] + trajectory.reasoner[-1:]
            return "\n".join(self._decode_prompt(prompt) for prompt, _ in turns)
        return self._decode_prompt(self.reasoner.encode(item))

    def _decode_prompt(self, prompt: Prompt) -> str:
        parts = []
        for is_placeholder, run in groupby(prompt.ids, self.reasoner.banned_ids.__contains__):
            ids = list(run)
            parts.append(f"[{len(ids)} patches]" if is_placeholder else self.reasoner.tokenizer.decode(ids))
        return "".join(parts)


def predict_answer(
    reasoner: Reasoner,
    context: AnalysisContext,
    question: str,
    query: Query | None,
    result: AnalysisResult,
    max_new_tokens: int | None,
) -> ModelPrediction | None:
    """Ask `reasoner` a question that it knows.

    Args:
        reasoner: The model.
        context: The network.
        question: The text, which a pretrained model is given.
        query: The parsed question, or None if it is of no known type.
        result: The estimators' answer. Only its forecast error is used, to compare the model's with.
        max_new_tokens: The limit of the completion.

    Returns:
        None if the graph leaves the model fewer than two options.
    """
    distribution = reasoner.training_distribution
    runner = ModelRunner(reasoner, max_new_tokens or (MAX_NEW_TOKENS if distribution else PRETRAINED_MAX_NEW_TOKENS))
    max_nodes, max_steps = PRETRAINED_MAX_NODES, PRETRAINED_MAX_STEPS
    if distribution:
        max_nodes, max_steps = distribution.nodes, distribution.steps
    elif reasoner.input_mode == "text":
        fitting_steps = reasoner.context_length // 2 // TOKENS_PER_VALUE // min(max_nodes, len(context.names))
        max_steps = max(min(max_steps, fitting_steps), 8)
    if query and query.analysis == "forecast":
        return _predict_forecast(runner, context, get_forecast_task(context, query), result.forecast, max_steps)
    target = Target([], None)
    if query:
        target = resolve_target(context, query)
        target = target if query.nodes.names else target._replace(nodes=[])
    else:
        target = target._replace(nodes=Clause(Tokenizer(context.observation).tokenize(question)).get_values("node"))
    template = select_template(query, distribution.forms, context.has_graph) if query and distribution else None
    if template == "direction" and distribution and distribution.records:
        view, window = build_pair_view(context, target, max_steps), (0, 0)
    else:
        window_length = max_steps if template in ("direction", "direction_lag") else WINDOW_LENGTH
        view, window = build_view(context, query, target, max_nodes, max_steps, window_length)
    if template == "upstream":
        view = replace(view, step_count=window[1])
    if query is None or template is None:
        item = options.build_item(view, _translate_question(view, question))
        completion = runner.complete([item])[0]
        answer = text = extract_answer(completion)
    else:
        is_window_asked = target.window is not None
        candidates = options.list_options(
            template, view, target.nodes, window, is_window_asked=is_window_asked, is_directed=query.is_directed
        )
        if len(candidates.claims) < 2:
            return None
        item, completion, answer = _run_tournament(runner, template, view, candidates)
        completion = re.sub(OPTION_LETTER, "", completion)
        text = re.sub(DOMAIN_WORDS, "", answer).lstrip(", ")
    context.notes += view.describe_omissions()
    reasoning = extract_reasoning(completion)
    return ModelPrediction(
        view.translate_text(text[:1].upper() + text[1:]),
        view.translate_text(reasoning),
        runner.format_prompt(item),
        check_model_quotes(view, f"{reasoning}\n{answer}"),
        _read_model_claim(view, answer) if answer else None,
        [
            Span(view.nodes[node], *view.convert_to_source((start, stop)))
            for node, start, stop in runner.get_segments(item)
        ],
    )


def check_model_quotes(view: View, text: str) -> list[Check]:
    """Check the edges, peaks and values that `text` quotes against what the model was shown."""
    features = ObservationFeatures(view.observation)

    def is_minor_peak(node: int, step: int, sign: int) -> bool:
        return sign == features.sign and any(abs(peak - step) <= 1 for peak in features.peaks[node])

    try:
        tokens = Tokenizer(view.observation).tokenize(text, correct_typos=False)
    except InputError as error:
        return [make_check("quotes", None, f"The reasoning cannot be read: {error}.")]
    checks = check_quotes(AnalysisContext(view.observation), tokens, is_minor_peak=is_minor_peak)
    return [check._replace(detail=view.translate_text(check.detail)) for check in checks]


def _run_tournament(runner: ModelRunner, template: str, view: View, query: ItemQuery) -> tuple[Item, str, str]:
    """Ask about groups of options until one is left. Return the last item, its completion and the chosen option."""
    candidates = list(query.claims)
    while True:
        groups = options.split_into_option_groups(candidates)
        items = [options.build_choice_item(template, view, query._replace(claims=tuple(group))) for group in groups]
        completions = runner.complete(items)
        choices = [
            (item, completion, item.letters.index(letter))
            for item, completion in zip(items, completions, strict=True)
            if (letter := parse_choice(item, completion))
        ]
        if not choices:
            return items[0], completions[0], ""
        winners = list(dict.fromkeys(item.query.claims[index] for item, _, index in choices))
        if len(winners) == 1:
            item, completion, index = choices[0]
            return item, completion, item.options[index]
        candidates = options.select_next_round(template, winners, candidates)


def _translate_question(view: View, question: str) -> str:
    """Return the user's `question` with node numbers for names and steps for times."""
    text, time_index = normalize_node_name(question), view.context.time_index
    for token in reversed(Tokenizer(view.context.observation).tokenize(text, correct_typos=False)):
        if token.tag == "node":
            words = f"Node {view.nodes.index(token.value)}" if token.value in view.nodes else "another node"
        elif token.tag == "period":
            start, stop = view.convert_to_view(token.value.window)
            words = f"step {start}" if stop - start < 2 else f"steps {start} to {stop - 1}"
        elif token.tag == "duration":
            words = f"{time_index.convert_to_steps(token.value.length, token.value.unit) / view.stride:.3g} steps"
        else:
            continue
        text = text[: token.start] + words + text[token.stop :]
    return text


def _read_model_claim(view: View, answer: str) -> Claim | None:
    """Return what an answer about the view claims about the user's network."""
    try:
        claim = read_claim(AnalysisContext(view.observation), answer[:2000])
    except InputError:
        return None
    tokens = []
    for token in claim.clause.tokens:
        if token.tag == "node" and token.text.isdecimal():
            token = token._replace(tag="number", value=float(token.text))
        elif token.tag == "node":
            token = token._replace(value=view.nodes[token.value])
        elif token.tag == "period":
            token = token._replace(value=Period(view.convert_to_source(token.value.window)))
        tokens.append(token)
    window = claim.window and view.convert_to_source(claim.window)
    return Claim(claim.text, Clause(tokens), window, claim.duration and claim.duration * view.stride)


def _predict_forecast(
    runner: ModelRunner,
    context: AnalysisContext,
    task: forecasts.ForecastTask,
    baseline: Forecast | None,
    max_steps: int,
) -> ModelPrediction:
    """Forecast `task` and, with a model trained from scratch, its backtests, to compare with `baseline`."""
    distribution = runner.reasoner.training_distribution
    tasks = [task, *task.backtests] if distribution else [task]  # a large model would take minutes
    template, horizons = forecasting.QUESTION_TEMPLATES[1], list(forecasting.HORIZONS)
    if distribution and distribution.records:
        settings = RealSettings()
        template, horizons, max_steps = FORECAST_TEMPLATES[0], list(settings.horizons), min(max_steps, settings.history)
    views = [build_forecast_view(context, one, max_steps, max(horizons)) for one in tasks]
    view = views[0]
    horizon = -(-task.horizon // view.stride)
    # A model trained from scratch can count only to the horizons that it has seen.
    asked_horizon = min(known for known in horizons if known >= horizon) if distribution else horizon
    question = template.format(context="outside events are being felt", node=0, horizon=asked_horizon)
    items = [
        options.build_item(
            one, question, "T4", "forecast", query=ItemQuery((0,), (one.step_count, one.step_count + asked_horizon))
        )
        for one in views
    ]
    completions = runner.complete(items)
    context.notes += view.describe_omissions()

    def parse_values(item: Item, completion: str) -> np.ndarray | None:
        values = parse_forecast(item, completion) or ()
        if len(values) not in (horizon, asked_horizon):
            return None
        return np.interp((np.arange(task.horizon) + 0.5) / view.stride - 0.5, np.arange(len(values)), values)

    predicted, *backtests = map(parse_values, items, completions, strict=True)
    reasoning = extract_reasoning(completions[0])
    checks = check_model_quotes(view, reasoning)
    prediction = ModelPrediction("", view.translate_text(reasoning), runner.format_prompt(items[0]), checks)
    if predicted is None:
        return prediction
    checks = [*checks, *forecasts.check_forecast_range(context, task, predicted.tolist())]
    # A completion that cannot be parsed counts as persistence.
    predictions = [
        np.full(task.horizon, item.observation.last_value(0)) if values is None else values
        for values, item in zip(backtests, items[1:], strict=True)
    ]
    error = forecasts.compute_backtest_error(context, tasks[1:], predictions) if predictions else None
    if error is not None and baseline and baseline.error is not None:
        errors = f"{context.format_estimate(error)} for the model and {context.format_estimate(baseline.error)}"
        detail = f"In backtests, the mean error was {errors} for the best estimator."
        checks.append(make_check("trials", error <= baseline.error or None, detail))
    forecast = Forecast(task.node, task.cut, tuple(predicted.tolist()), error)
    return replace(prediction, answer=forecasts.format_forecast(context, forecast), checks=checks)
