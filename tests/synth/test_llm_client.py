import json
import threading

import pytest

from synth.common.errors import InputError
from synth.common.schema import Schema
from synth.llm_client import API_KEY_VARIABLE, Endpoint, EndpointError, InvalidResponseError, Usage
from tests.scripted_server import RawResponse, make_completion_body, run_scripted_server

KEY = "sk-made-up-for-this-test"


class Count(Schema):
    count: int


def make_error(status, message="no", **fields):
    return RawResponse(status, {"error": {"message": message, **fields}})


def test_cached_request_is_not_sent_again(tmp_path):
    with run_scripted_server(lambda request: f"sample {request['seed']}") as server:
        first = Endpoint(server.url, "m", cache=tmp_path)
        assert first.complete("hello").text == "sample 0"
        second = Endpoint(server.url, "m", cache=tmp_path)
        assert [second.complete("hello", seed=seed).text for seed in (0, 1)] == ["sample 0", "sample 1"]
    assert len(server.requests) == 2
    assert second.usage == Usage(1, 11, 7, cached_requests=1, cached_tokens=18)


def test_cache_key_covers_all_arguments(tmp_path):
    with run_scripted_server(["a"]) as server:
        Endpoint(server.url, "other", cache=tmp_path).complete("hello")
        endpoint = Endpoint(server.url, "m", cache=tmp_path)
        for options in ({}, {"max_tokens": 5}, {"temperature": 0.0}, {"schema": Count}):
            endpoint.complete("hello", **options)
        endpoint.complete("goodbye")
    assert len(server.requests) == 6


def test_newer_cache_format_is_rejected(tmp_path):
    with run_scripted_server(["a"]) as server:
        endpoint = Endpoint(server.url, "m", cache=tmp_path)
        endpoint.complete("hello")
        next(tmp_path.rglob("*.json")).write_text(json.dumps({"format_version": 2, "text": "a"}))
        with pytest.raises(EndpointError, match="format_version"):
            endpoint.complete("hello")


def test_rate_limit_is_retried():
    with run_scripted_server([make_error(429), make_error(503), "at last"]) as server:
        assert Endpoint(server.url, "m", retries=2).complete("hello").text == "at last"


def test_retries_are_bounded():
    with run_scripted_server([make_error(429)]) as server, pytest.raises(EndpointError, match=r"429.*concurrency"):
        Endpoint(server.url, "m", retries=2).complete("hello")
    assert len(server.requests) == 3


def test_timeout_is_retried_and_then_reported():
    release = threading.Event()
    with run_scripted_server(lambda _: str(release.wait())) as server:
        with pytest.raises(EndpointError, match="timeout"):
            Endpoint(server.url, "m", retries=1, timeout=0.3).complete("hello")
        release.set()
    assert len(server.requests) == 2


def test_invalid_json_is_sent_back_with_its_error():
    with run_scripted_server(['{"count": ', {"count": "many"}, 'Here it is:\n```json\n{"count": 3}\n```']) as server:
        assert Endpoint(server.url, "m").complete_structured("how many?", Count) == Count(count=3)
    assert server.requests[0]["response_format"]["json_schema"]["schema"] == Count.model_json_schema()
    assert "Invalid JSON" in server.requests[1]["messages"][-1]["content"]
    assert "count: Input should be a valid integer" in server.requests[2]["messages"][-1]["content"]


def test_persistently_invalid_json_raises():
    with (
        run_scripted_server([RawResponse(200, make_completion_body('{"cou', "length"))]) as server,
        pytest.raises(InvalidResponseError, match="cut off"),
    ):
        Endpoint(server.url, "m").complete_structured("how many?", Count)
    assert len(server.requests) == 3


def test_api_key_is_sent_but_never_stored_or_shown(tmp_path, monkeypatch):
    monkeypatch.setenv(API_KEY_VARIABLE, KEY)
    with run_scripted_server(
        ["fine", make_error(401, f"bad key {KEY[:12]}***"), make_error(400, f"you sent {KEY}")]
    ) as server:
        endpoint = Endpoint(server.url, "m", cache=tmp_path)
        endpoint.complete("hello")
        for seed in (1, 2):
            with pytest.raises(InputError) as caught:
                endpoint.complete("hello", seed=seed)
            assert KEY[:12] not in str(caught.value)
    assert server.keys == [f"Bearer {KEY}"] * 3
    (entry,) = tmp_path.rglob("*.json")
    assert KEY not in entry.read_text()


def test_endpoint_ignores_openai_api_key(monkeypatch):
    monkeypatch.delenv(API_KEY_VARIABLE, raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with run_scripted_server(["fine"]) as server:
        Endpoint(server.url, "m").complete("hello")
    assert server.keys == ["Bearer none"]


def test_redirect_is_not_followed():
    with run_scripted_server(["elsewhere"]) as other:
        moved = RawResponse(307, "moved", {"Location": f"{other.url}/chat/completions"})
        with run_scripted_server([moved]) as server, pytest.raises(EndpointError, match="307"):
            Endpoint(server.url, "m").complete("hello")
    assert other.requests == []


@pytest.mark.parametrize("url", ["", "127.0.0.1:1/v1", "http://me:secret@127.0.0.1/v1", "http://127.0.0.1/?key=secret"])
def test_invalid_url_or_url_with_credentials_is_rejected(url):
    with pytest.raises(InputError, match="endpoint `url`") as caught:
        Endpoint(url, "m")
    assert "secret" not in str(caught.value)


def test_html_response_raises():
    with (
        run_scripted_server([RawResponse(200, "<html>")]) as server,
        pytest.raises(EndpointError, match="not a chat completion"),
    ):
        Endpoint(server.url, "m").complete("hello")


def test_token_limit_falls_back_to_max_completion_tokens():
    with run_scripted_server([make_error(400, param="max_tokens", code="unsupported_parameter"), "fine"]) as server:
        assert Endpoint(server.url, "m").complete("hello", max_tokens=9).text == "fine"
    assert server.requests[1]["max_completion_tokens"] == 9
    assert "max_tokens" not in server.requests[1]


def test_map_respects_concurrency_and_order():
    barrier, in_flight, counts = threading.Barrier(3, timeout=20), set(), []

    def echo(request):
        text = request["messages"][0]["content"]
        in_flight.add(text)
        barrier.wait()
        counts.append(len(in_flight))
        barrier.wait()
        in_flight.remove(text)
        return text

    with run_scripted_server(echo) as server:
        endpoint = Endpoint(server.url, "m", concurrency=3)
        assert list(endpoint.map(lambda job: int(endpoint.complete(str(job)).text), range(18))) == list(range(18))
    assert set(counts) == {3}


def test_authentication_error_cancels_remaining_jobs():
    with run_scripted_server([make_error(401)]) as server, pytest.raises(EndpointError, match=API_KEY_VARIABLE):
        endpoint = Endpoint(server.url, "m", concurrency=2)
        list(endpoint.map(endpoint.complete, map(str, range(1000))))
    assert len(server.requests) <= 8


@pytest.mark.parametrize(
    "text",
    [
        'Here it is: {"count": 3}. Anything else?',
        '<think>Perhaps {"count": 2}, or {more}.</think>\n{"count": 3}',
        'The template opened the block: {"count": 2}</think>```json\n{"count": 3}\n```\nDone {at last}.',
        'The schema is {"type": "object"}, and the set {1, 2, 3} gives {"count": 3}',
    ],
)
def test_json_is_accepted_inside_prose_or_after_a_think_block(text):
    with run_scripted_server([text]) as server:
        assert Endpoint(server.url, "m").complete_structured("how many?", Count) == Count(count=3)
    assert len(server.requests) == 1


@pytest.mark.parametrize("text", ["", " \n", '<think>a draft: {"count": 2}', '{"draft": {"count": 2}, "cou'])
def test_retry_has_no_empty_assistant_message_and_accepts_no_draft(text):
    with run_scripted_server([text, {"count": 3}]) as server:
        assert Endpoint(server.url, "m").complete_structured("how many?", Count) == Count(count=3)
    assert all(message["content"].strip() for message in server.requests[1]["messages"])


@pytest.mark.parametrize(
    ("parameter", "rejection"),
    [
        ("seed", RawResponse(400, [{"error": {"message": 'Invalid JSON payload received. Unknown name "seed"'}}])),
        ("temperature", make_error(400, "Unsupported value", param="temperature")),
        ("temperature", make_error(400, "`temperature` is deprecated for this model.")),
        ("top_p", make_error(400, "`temperature` and `top_p` cannot both be specified")),
    ],
)
def test_rejected_parameter_is_dropped_once_and_reported(tmp_path, caplog, parameter, rejection):
    with run_scripted_server(lambda request: rejection if parameter in request else "fine") as server:
        endpoint = Endpoint(server.url, "m", cache=tmp_path)
        responses = [endpoint.complete("hello", temperature=0, top_p=0.9, seed=seed) for seed in (0, 1, 1)]
    assert {(response.text, response.dropped_parameters) for response in responses} == {("fine", (parameter,))}
    assert [parameter in request for request in server.requests] == [True, False, False]
    assert caplog.text.count(f"rejects `{parameter}`") == 1


def test_error_that_only_mentions_a_parameter_does_not_drop_it():
    too_long = make_error(400, "too long: 'the temperature of the river...'")
    with run_scripted_server([too_long, too_long, "fine"]) as server:
        endpoint = Endpoint(server.url, "m")
        with pytest.raises(InvalidResponseError, match="too long"):
            endpoint.complete("long", temperature=0)
        assert endpoint.complete("short", temperature=0).dropped_parameters == ()
    assert server.requests[-1]["temperature"] == 0
