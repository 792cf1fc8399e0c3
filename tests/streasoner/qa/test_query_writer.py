"""A language model on a scripted server writes the query."""

import json
import re

import pytest

from streasoner import InputError, read
from tests.river_cases import ask_estimators, make_river
from tests.scripted_server import run_scripted_server

FRAME, EDGES = make_river()
RIVER = read(FRAME + 7000, EDGES)
QUESTION = "Wie hoch war der mittlere Abfluss in Mill am 20. März?"
QUERY = {
    "nodes": {"names": ["Mill"]},
    "steps": [{"op": "time", "start": "2024-03-20", "end": "2024-03-20"}],
    "aggregate": "mean",
}


def ask_server(server):
    return ask_estimators(RIVER, QUESTION, endpoint=server.url, llm="scripted")


def test_server_writes_the_query_and_receives_no_values():
    with run_scripted_server([{"queries": [QUERY]}]) as server:
        answer = ask_server(server)
    assert f"{FRAME.Mill['2024-03-20'].mean() + 7000:.6g}" in answer.answer
    assert answer.interpretation == "Read as: the mean at Mill, on 2024-03-20."
    (request,) = server.requests
    assert all(text in json.dumps(request) for text in ("Lower Weir", "2024-03-11T00:00:00"))
    assert not re.search(r"\b70\d\d\b", json.dumps(request))
    definitions = request["response_format"]["json_schema"]["schema"]["$defs"]
    assert all(definition["required"] == list(definition["properties"]) for definition in definitions.values())


def test_invalid_query_is_sent_back_with_its_error():
    with run_scripted_server([{"queries": [QUERY | {"percentile": 5}]}, {"queries": [QUERY]}]) as server:
        assert ask_server(server).verdict == "supported"
    assert "percentile" in server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("completion", "message"),
    [
        ({"refusal": "There are no rainfall data."}, "no rainfall data"),
        ({"queries": [QUERY | {"nodes": {"names": ["Mills"]}}]}, "no node is named 'Mills'"),
        ({"queries": [QUERY | {"steps": [{"op": "time", "start": "soon"}]}]}, "ISO 8601"),
        ("I think it is 12.", "no valid"),
    ],
)
def test_unusable_completion_raises(completion, message):
    with run_scripted_server([completion]) as server, pytest.raises(InputError, match=message):
        ask_server(server)


def test_endpoint_requires_llm():
    with pytest.raises(InputError, match="together"):
        ask_estimators(RIVER, QUESTION, llm="scripted")
