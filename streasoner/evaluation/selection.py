"""Generates the responses of a model that selects segments, and those of its selection baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from bench.item import Item
from bench.selection.overview import Call
from streasoner.config.evaluation import EvalSettings
from streasoner.evaluation.plan import Request
from streasoner.evaluation.schemas import NO_PERTURBATION, Response
from streasoner.inference import sample
from streasoner.inference.episodes import Trajectory, run_episodes
from streasoner.model import Reasoner
from synth.common.errors import InputError


def generate_with_selection(
    reasoner: Reasoner, full_input_reasoner: Reasoner | None, requests: Sequence[Request], settings: EvalSettings
) -> Iterator[Response]:
    """Run one episode per sample of each request.

    Args:
        reasoner: A model with `selection` settings.
        full_input_reasoner: The `read_everything` baseline, if there is one.
        requests: Requests with the same temperature.
        settings: The evaluation settings.

    Yields:
        A response per request. Its segments and baselines are those of the first episode.
    """
    assert reasoner.selection is not None
    temperature = requests[0].temperature
    trajectories = iter(
        run_episodes(
            reasoner,
            [request.prompt_item for request in requests for _ in request.seeds],
            reasoner.selection,
            [seed for request in requests for seed in request.seeds],
            max_new_tokens=settings.max_new_tokens,
            temperatures=(temperature, temperature),
            top_p=settings.top_p,
        )
    )
    responses = []
    compared: list[tuple[Request, Trajectory, Response]] = []
    for request in requests:
        samples = list(islice(trajectories, len(request.seeds)))
        responses.append(_build_response(request, samples))
        if request.control == NO_PERTURBATION and settings.selection_baselines:
            compared.append((request, samples[0], responses[-1]))

    baselines = {
        "overview_only": (reasoner, [trajectory.episode.build_overview_turn() for _, trajectory, _ in compared]),
        "random_segments": (reasoner, [_build_random_turn(trajectory) for _, trajectory, _ in compared]),
    }
    if full_input_reasoner is not None:
        baselines["read_everything"] = (full_input_reasoner, [request.prompt_item for request, _, _ in compared])
    seeds = [request.seeds[0] for request, _, _ in compared]
    for name, (model, turns) in baselines.items():
        for index, text in _generate_baseline(model, turns, seeds, temperature, settings).items():
            response = compared[index][2]
            response.alternatives = (response.alternatives or {}) | {name: text}
    yield from responses


def _build_response(request: Request, trajectories: Sequence[Trajectory]) -> Response:
    turns = [trajectory.controller + trajectory.reasoner for trajectory in trajectories]
    texts = [trajectory.episode.completion for trajectory in trajectories]
    truncated = [any(not completion.finished for _, completion in episode) for episode in turns]
    return Response(
        control=request.control,
        idx=request.idx,
        response=texts[0],
        samples=texts if len(texts) > 1 else None,
        truncated=sum(truncated) / len(truncated),
        prompt_tokens=sum(len(prompt) for episode in turns for prompt, _ in episode),
        reply_tokens=sum(len(completion.ids) for episode in turns for _, completion in episode),
        segments=list(trajectories[0].episode.segments),
    )


def _generate_baseline(
    model: Reasoner, turns: Sequence[Item], seeds: Sequence[int], temperature: float, settings: EvalSettings
) -> dict[int, str]:
    """Return the completion of each turn that fits the model's context, by its index in `turns`."""
    prompts = {}
    for index, turn in enumerate(turns):
        try:
            prompts[index] = model.encode(turn)
        except InputError:
            continue  # the baseline has no result for this item
    if not prompts:
        return {}
    outputs = sample(
        model,
        list(prompts.values()),
        temperature=temperature,
        top_p=settings.top_p,
        max_new_tokens=settings.max_new_tokens,
        seed=[seeds[index] for index in prompts],
    )
    return {index: completion.text for index, (completion,) in zip(prompts, outputs, strict=True)}


def _build_random_turn(trajectory: Trajectory) -> Item:
    """Build a reasoner turn on random segments, equal in number and width to those that the controller selected."""
    episode, rng = trajectory.episode, trajectory.rng
    node_count, cell_count = episode.overview.cells.values.shape
    segments = []
    for width in [call.end - call.start for call, _, _ in episode.rounds] or [0]:
        start = int(rng.integers(cell_count - width))
        segments.append(episode.overview.get_segment(Call(int(rng.integers(node_count)), start, start + width)))
    return replace(episode.build_reasoner_turn(), segments=tuple(segments))
