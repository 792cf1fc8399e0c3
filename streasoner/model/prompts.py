"""Renders an item as prompt text, in the order series, graph, question, and as the target completion."""

from collections import defaultdict

from bench.formats.stbench import split_stbench_prompt
from bench.formats.stbench_graph import format_edge_schedule
from bench.item import Item, Span
from bench.scoring.parsing import format_completion
from encoders.text import format_number_lists, format_range_headers
from streasoner.config.model import InputConfig, InputMode, PromptStyle
from synth.common.observation import Link, Observation
lazy from streasoner.model.metadata import get_encoder_class

# The STReasoner checkpoint was trained on these exact strings, including their grammar.
SYSTEM_PROMPT = "You are a helpful assistant."
_SFT_SYSTEM_PROMPT = (
    "Output Format:\n<think>Your step-by-step reasoning process that justifies your answer</think>\n"
    "<answer>Your final answer</answer>"
)
_RL_INSTRUCTION = " You should first thinks about the reasoning process in the mind and then provides the answer. "
_FORMAT_INSTRUCTION = "Output Format: <think>Your step-by-step reasoning process</think><answer>{}</answer>"
_ANSWER_DESCRIPTIONS = {
    "choice": "Your final answer(Note: Only output a single uppercase letter of the correct option)",
    "forecast": "[Your predicted sequence, use comma to separate the values, use [] to enclose the sequence]",
    "short": "Your answer here",
}


def get_system_prompt(item: Item, style: PromptStyle, stage: str | None = None) -> str | None:
    """Return the system prompt for `item` in a training `stage`, or at inference for None."""
    if style == "compact":
        return None
    return _SFT_SYSTEM_PROMPT if stage == "sft" and item.task != "align" else SYSTEM_PROMPT


def build_prompt_text(
    item: Item, style: PromptStyle, graph: bool = True, stage: str | None = None
) -> tuple[tuple[str, ...], str]:
    """Render the user's message around the series.

    Args:
        item: The question and its observation.
        style: `compact`, or `published` for the prompts of STReasoner.
        graph: Whether to include the graph.
        stage: The training stage, which selects the format instruction of the published style; None at inference.

    Returns:
        The label that precedes each series or segment, and the text that follows the last one.
    """
    if style == "published":
        *series_labels, suffix = split_stbench_prompt(item, graph)
        suffix = _append_format_instruction(suffix, item, stage)
    else:
        series_labels = [f" Node {node} " for node in range(item.observation.nodes)]
        graph_text = format_graph(item.observation) if graph and item.has_graph else ""
        suffix = f"{graph_text}\n{item.question}{item.listed_options}"
    if item.segments:
        series_labels = [f" {format_segment_name(segment)} " for segment in item.segments]
    return tuple(map(item.renumber_text, series_labels)), item.renumber_text(suffix)


def format_target(item: Item, style: PromptStyle) -> str:
    """Return the completion that a model is trained to give. In the published style an Align answer has no tags."""
    if style == "published" and item.task == "align":
        return item.answer
    return format_completion(item, relative=style == "compact")


def format_segment_name(segment: Span) -> str:
    """Return the label of a segment, with both ends included."""
    return f"Node {segment.node}, steps {segment.start} to {segment.stop - 1}"


def get_prompt_series(item: Item) -> list[Observation]:
    """Return the whole observation, or one observation for each of the item's segments."""
    if not item.segments:
        return [item.observation]
    values, times = item.observation.values, item.observation.times
    return [
        Observation(values[[node], start:stop], (str(node),), times=None if times is None else times[start:stop])
        for node, start, stop in item.segments
    ]


def format_series_text(observation: Observation, input_config: InputConfig) -> list[str]:
    """Return the text of each node's series. In encoder mode, the node's patches follow it."""
    match input_config.input_mode:
        case "none":
            return [""] * observation.nodes
        case "text":
            return format_number_lists(observation.values)
        case "encoder":
            return get_encoder_class(input_config.encoder).format_headers(observation.values, observation.offsets)
        case "image" if input_config.prompt_style == "published":
            return ["see the plot"] * observation.nodes
        case _:
            return format_range_headers(observation.values)


def build_user_message(item: Item, mode: InputMode, graph: bool = True) -> str:
    """Return the published prompt as plain text, for an endpoint. In image mode the plot goes before it."""
    series_labels, suffix = build_prompt_text(item, "published", graph)
    series_texts = format_series_text(item.observation, InputConfig(input_mode=mode, prompt_style="published"))
    return "".join(label + text for label, text in zip(series_labels, series_texts, strict=True)) + suffix


def format_graph(observation: Observation) -> str:
    """List each node's parents, as in ` Node 3 fed by 1, 4 (steps 10 to 19).`"""
    links_by_target: list[dict[int, list[Link]]] = [defaultdict(list) for _ in range(observation.nodes)]
    for link in observation.links or ():
        links_by_target[link.target][link.source].append(link)
    sentences = []
    for node, links in enumerate(links_by_target):
        parents = [f"{source}{format_edge_schedule(links[source], observation.steps)}" for source in sorted(links)]
        sentences.append(f" Node {node} fed by {', '.join(parents) or 'none'}.")
    return "".join(sentences)


def _append_format_instruction(suffix: str, item: Item, stage: str | None) -> str:
    if item.task == "align" or stage == "sft":
        return suffix
    instruction = _FORMAT_INSTRUCTION.format(_ANSWER_DESCRIPTIONS[item.kind])
    if stage == "sgrpo":
        return f"{suffix.rstrip()}{_RL_INSTRUCTION}\n{instruction}"
    return f"{suffix}\n\n{instruction}"
