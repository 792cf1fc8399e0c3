"""The client for OpenAI-compatible servers. It sends requests only to the URL that it is given."""

import hashlib
import json
import logging
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import openai
from pydantic import BaseModel, ValidationError

from synth.common.errors import InputError
from synth.common.files import write_file_atomically
from synth.common.schema import Schema, format_validation_error
from synth.structured_output import parse_structured_output

logger = logging.getLogger(__name__)

# Not OPENAI_API_KEY: a key that was exported for one provider must not be sent to another.
API_KEY_VARIABLE = "STREASONER_API_KEY"
MAX_JSON_ATTEMPTS = 3
REJECTED_REQUEST_STATUSES = (400, 413, 422)
# Some providers reject these. A request still has a meaning without them; top_p goes before temperature, because
# some models accept either but not both.
OPTIONAL_PARAMETERS = ("seed", "top_p", "temperature", "response_format")

type Message = Mapping[str, Any]
type RequestBody = dict[str, Any]


class EndpointError(InputError):
    """The server is unusable. The job stops, and can be resumed from the cache."""


class InvalidResponseError(InputError):
    """One request failed: the server rejected it, or no completion matched the schema."""


class CompletionResponse(Schema):
    """One completion, as stored in the cache."""

    format_version: Literal[1] = 1
    text: str
    reasoning: str = ""  # reasoning that the server returned separately from the text
    truncated: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0
    dropped_parameters: tuple[str, ...] = ()  # requested, but omitted because the server rejects them

    @property
    def text_with_reasoning(self) -> str:
        """The text, preceded by the separate reasoning in a think block."""
        return f"<think>{self.reasoning}</think>{self.text}" if self.reasoning else self.text


@dataclass
class Usage:
    """Counts of the requests that the server answered, and of those that the cache answered."""

    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_requests: int = 0
    cached_tokens: int = 0


class Endpoint:
    """A model on an OpenAI-compatible server. It is thread-safe.

    Args:
        url: The base URL, which usually ends in `/v1`. The key is read from `STREASONER_API_KEY`.
        model: The model's name on the server.
        cache: A directory in which every completion is stored, so that no request is sent twice.
        concurrency: The maximum number of simultaneous requests.
        retries: Retries after a rate limit, a timeout or a server error.
        timeout: Seconds to wait for a response.

    Raises:
        InputError: If `url` is invalid or contains credentials, or a limit is out of range.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        cache: str | Path | None = None,
        concurrency: int = 4,
        retries: int = 4,
        timeout: float = 300.0,
    ) -> None:
        _validate_url(url)
        if concurrency < 1 or retries < 0 or timeout <= 0:
            raise InputError(
                f"expected concurrency >= 1, retries >= 0 and timeout > 0; got {concurrency=}, {retries=}, {timeout=}"
            )
        self.url, self.model, self.concurrency = url.rstrip("/"), model, concurrency
        self.cache = None if cache is None else Path(cache)
        self.usage = Usage()
        self._lock = threading.Lock()
        self._semaphore = threading.BoundedSemaphore(concurrency)
        self._cancelled = threading.Event()
        self._unsupported_parameters: frozenset[str] = frozenset()
        self._api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise InputError(f"{API_KEY_VARIABLE} contains a character that is not printable ASCII")
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=self._api_key or "none",
            max_retries=retries,
            timeout=timeout,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def complete(
        self,
        messages: str | Sequence[Message],
        *,
        max_tokens: int = 2048,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int = 0,
        schema: type[BaseModel] | None = None,
    ) -> CompletionResponse:
        """Request one chat completion.

        Args:
            messages: A conversation, or the text of a single user message.
            max_tokens: The token limit, including reasoning.
            temperature: The sampling temperature; None uses the server's default.
            top_p: The nucleus sampling threshold; None uses the server's default.
            seed: Equal arguments return the cached completion, so vary the seed to draw another sample.
            schema: The JSON schema that the server should enforce.

        Raises:
            InvalidResponseError: If the server rejects this request.
            EndpointError: If the server is unusable.
        """
        body: RequestBody = {"model": self.model, "messages": _build_conversation(messages), "seed": seed}
        if temperature is not None:
            body["temperature"] = temperature
        if top_p is not None:
            body["top_p"] = top_p
        if schema is not None:
            json_schema = {"name": schema.__name__, "schema": schema.model_json_schema(), "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        return self._get_completion(body, max_tokens)

    def complete_raw_prompt(
        self, prompt_fields: RequestBody, *, max_tokens: int, temperature: float, seed: int, top_p: float | None = None
    ) -> CompletionResponse:
        """Request a completion without a chat template. `prompt_fields` holds fields such as `prompt_embeds`."""
        body = {"model": self.model, "temperature": temperature, "seed": seed, **prompt_fields}
        if top_p is not None:
            body["top_p"] = top_p
        return self._get_completion(body, max_tokens)

    def complete_structured[Model: BaseModel](
        self, messages: str | Sequence[Message], schema: type[Model], *, max_tokens: int = 4096, seed: int = 0
    ) -> Model:
        """Request a JSON object that matches `schema`. An invalid one is sent back with its validation error.

        Raises:
            InvalidResponseError: If the request is rejected, or no completion is valid in `MAX_JSON_ATTEMPTS`.
            EndpointError: If the server is unusable.
        """
        conversation = original_conversation = _build_conversation(messages)
        for attempt in range(MAX_JSON_ATTEMPTS):
            response = self.complete(conversation, max_tokens=max_tokens, seed=seed + attempt, schema=schema)
            try:
                return parse_structured_output(response.text, schema)
            except ValidationError as error:
                reason = (
                    f"it was cut off at {max_tokens} tokens" if response.truncated else format_validation_error(error)
                )
            if response.text.strip():  # providers reject an empty assistant message
                correction = f"That reply cannot be used: {reason}. Reply again, with the JSON object alone."
                conversation = [
                    *original_conversation,
                    {"role": "assistant", "content": response.text},
                    {"role": "user", "content": correction},
                ]
        raise InvalidResponseError(f"no valid {schema.__name__} in {MAX_JSON_ATTEMPTS} completions: {reason}")

    def map[Job, Result](self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Yield `function(job)` in order, running `concurrency` jobs at a time. An error cancels the remaining jobs."""
        pending: deque[Future[Result]] = deque()
        executor = ThreadPoolExecutor(self.concurrency)
        try:
            for job in jobs:
                pending.append(executor.submit(function, job))
                if len(pending) >= 4 * self.concurrency:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            self._cancelled.set()
            executor.shutdown(cancel_futures=True)  # blocks, so that requests in flight reach the cache
            self._cancelled.clear()

    def _get_completion(self, body: RequestBody, max_tokens: int) -> CompletionResponse:
        if self.cache is None:
            return self._request_completion(body | {"max_tokens": max_tokens})
        digest = hashlib.sha256(json.dumps([self.url, body, max_tokens], sort_keys=True).encode()).hexdigest()
        path = self.cache / digest[:2] / f"{digest}.json"
        if path.exists():
            return self._read_cache_entry(path)
        response = self._request_completion(body | {"max_tokens": max_tokens})
        write_file_atomically(path, response.model_dump_json())
        return response

    def _read_cache_entry(self, path: Path) -> CompletionResponse:
        try:
            response = CompletionResponse.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise EndpointError(f"{path}: {format_validation_error(error)}; delete this cache file") from None
        with self._lock:
            self.usage.cached_requests += 1
            self.usage.cached_tokens += response.prompt_tokens + response.completion_tokens
        return response

    def _request_completion(self, body: RequestBody) -> CompletionResponse:
        """Send `body`, and send it again without each parameter that the server rejects by name."""
        unsupported = self._unsupported_parameters
        while True:
            supported_body = _remove_parameters(body, unsupported)
            try:
                raw_response = self._post(supported_body)
                break
            except openai.APIError as error:
                parameter = _find_rejected_parameter(error, supported_body)
                if parameter is None:
                    raise self._translate_error(error) from None
                unsupported |= {parameter}
        response = _parse_response(
            raw_response, [name for name in OPTIONAL_PARAMETERS if name in unsupported & {*body}]
        )
        with self._lock:
            # Only a successful request shows that the parameter was the cause, so only then is it remembered.
            for name in set(response.dropped_parameters) - self._unsupported_parameters:
                logger.warning("%s rejects `%s`, so requests omit it and use the server's default", self.url, name)
            self._unsupported_parameters |= unsupported
            self.usage.requests += 1
            self.usage.prompt_tokens += response.prompt_tokens
            self.usage.completion_tokens += response.completion_tokens
        return response

    def _post(self, body: RequestBody) -> Any:
        response: Any
        with self._semaphore:
            if self._cancelled.is_set():
                raise EndpointError("the job was cancelled")
            try:
                if "messages" in body:
                    response = self._client.chat.completions.create(**body)
                else:
                    response = self._client.post("/completions", body=body, cast_to=openai.types.Completion)
            except json.JSONDecodeError:
                response = None
        if not getattr(response, "choices", None):
            raise EndpointError(f"{self.url}: the response is not a chat completion; the URL usually ends in /v1")
        return response

    def _translate_error(self, error: openai.APIError) -> InputError:
        retries = f"after {self._client.max_retries} retries"
        if isinstance(error, openai.APITimeoutError):
            return EndpointError(f"{self.url}: no response in {self._client.timeout} s, {retries}; raise `timeout`")
        if not isinstance(error, openai.APIStatusError):
            return EndpointError(f"{self.url}: cannot connect, {retries}; is the server running?")
        status = error.status_code
        if status in (401, 403):  # the server's message often quotes part of the key
            return EndpointError(f"{self.url}: access denied (HTTP {status}); set {API_KEY_VARIABLE} to a valid key")
        message = _get_error_message(error)
        if self._api_key:
            message = message.replace(self._api_key, "<key>")
        if status in REJECTED_REQUEST_STATUSES:
            return InvalidResponseError(f"the server rejected the request (HTTP {status}): {message[:300]}")
        hints = {404: "; check the URL and the model name", 429: f"; still rate-limited {retries}, lower `concurrency`"}
        return EndpointError(f"{self.url}: HTTP {status}: {message[:300]}{hints.get(status, '')}")


def _validate_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError("the endpoint `url` must be an HTTP URL, such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or parts.query:
        raise InputError(f"the endpoint `url` is stored, so it cannot have a password or query; use {API_KEY_VARIABLE}")


def _build_conversation(messages: str | Sequence[Message]) -> list[Message]:
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages)


def _remove_parameters(body: RequestBody, names: frozenset[str]) -> RequestBody:
    supported_body = {name: value for name, value in body.items() if name not in names}
    if "max_tokens" in names:  # OpenAI's reasoning models need the newer name, which many servers ignore
        supported_body["max_completion_tokens"] = body["max_tokens"]
    return supported_body


def _find_rejected_parameter(error: openai.APIError, body: RequestBody) -> str | None:
    """Return the parameter of `body` that `error` names, if the request can do without it."""
    if getattr(error, "status_code", None) not in REJECTED_REQUEST_STATUSES:
        return None
    assert isinstance(error, openai.APIStatusError)
    if "max_tokens" in body and (error.param, error.code) == ("max_tokens", "unsupported_parameter"):
        return "max_tokens"
    words = {error.param, *re.findall(r"\w+", _get_error_message(error).lower())}
    return next((name for name in OPTIONAL_PARAMETERS if name in body and name in words), None)


def _get_error_message(error: openai.APIStatusError) -> str:
    return str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body)


def _parse_response(response: Any, dropped_parameters: Sequence[str]) -> CompletionResponse:
    choice = response.choices[0]
    message = getattr(choice, "message", None)
    return CompletionResponse(
        text=getattr(message, "content", None) or getattr(choice, "text", None) or "",
        reasoning=getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None) or "",
        truncated=choice.finish_reason == "length",
        prompt_tokens=getattr(response.usage, "prompt_tokens", None) or 0,
        completion_tokens=getattr(response.usage, "completion_tokens", None) or 0,
        dropped_parameters=tuple(dropped_parameters),
    )
