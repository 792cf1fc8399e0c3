"""Has a language model on an OpenAI-compatible server translate a question to queries. It is sent no values."""

import json
from typing import Any

from pydantic import Field

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.query import Query
from synth.common.errors import InputError
from synth.common.schema import Schema
from synth.llm_client import Endpoint

MAX_NAMES = 2000
MAX_QUERIES = 12
INSTRUCTIONS = """\
Translate the user's question about a network of time series into queries, as one JSON object that follows the schema.
The question may be in any language. Write one query for each of its parts, and spell node names as in `node_names`.
Every qualifier in the question must be expressed. If one cannot be, if the question names a node that is not listed, or
if it depends on whether high or low values are bad and `bad` is null, write no query and give the reason in `refusal`.
"It" is `last_node` unless the question says otherwise. Without dates, times are numbers.

Example: "Mean flow at B in 2005 while A was above 1000" is
{example}

The network:
{network}

The schema:
{schema}"""
EXAMPLE = {
    "queries": [
        {
            "nodes": {"names": ["B"]},
            "steps": [
                {"op": "time", "start": "2005", "end": "2005"},
                {"op": "condition", "node": "A", "operator": ">", "value": 1000},
            ],
            "aggregate": "mean",
        }
    ],
    "refusal": None,
}


class QueryTranslation(Schema):
    """The queries that answer a question, or the reason why there are none."""

    queries: tuple[Query, ...] = Field((), max_length=MAX_QUERIES)
    refusal: str | None = None

    @classmethod
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Return the schema in the form that strict structured outputs need: all fields required, no defaults."""
        schema = super().model_json_schema(*args, **kwargs)
        for definition in (schema, *schema["$defs"].values()):
            definition["required"] = list(definition["properties"])
            for field in definition["properties"].values():
                field.pop("default", None)
                field.pop("title", None)
        return schema


def write_queries(
    endpoint: Endpoint, question: str, context: AnalysisContext, bad: str | None, last_node: str | None
) -> tuple[Query, ...]:
    """Return the queries that the model of `endpoint` writes for `question`.

    Args:
        endpoint: The server and the model.
        question: The question, in any language.
        context: The network. Only its names, unit and time range are sent.
        bad: Whether high or low values are bad, if known.
        last_node: The name that "it" stands for.

    Raises:
        InputError: If the model declines, writes no valid query, or cannot be reached.
    """
    time_index = context.time_index
    names = list(context.names)
    if len(names) > MAX_NAMES:  # keep those that the question spells out
        names = sorted(names, key=lambda name: name.casefold() not in question.casefold())[:MAX_NAMES]
    network = {
        "node_names": names,
        "node_count": len(context.names),
        "has_graph": context.has_graph,
        "unit": context.observation.unit or None,
        "first_time": time_index.get_label(0),
        "last_time": time_index.get_label(time_index.step_count - 1),
        "step": time_index.format_duration(1),
        "bad": bad,
        "last_node": last_node,
    }
    instructions = INSTRUCTIONS.format(
        example=json.dumps(EXAMPLE),
        network=json.dumps(network, ensure_ascii=False),
        schema=json.dumps(QueryTranslation.model_json_schema()),
    )
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]
    translation = endpoint.complete_structured(messages, QueryTranslation)
    if translation.refusal or not translation.queries:
        raise InputError(f"the language model wrote no query: {(translation.refusal or 'it gave no reason')[:500]}")
    return translation.queries
