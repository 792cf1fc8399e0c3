"""The HTTP routes of a vLLM server that sampling and weight updates use."""

import time
from collections.abc import Mapping
from pathlib import Path

import openai
from pydantic import BaseModel, JsonValue, ValidationError

from synth.common.errors import InputError

REQUEST_TIMEOUT_SECONDS = 3600.0  # a request may wait behind the rest of a step's rollouts
CACHE_RESET_ATTEMPTS, CACHE_RESET_DELAY_SECONDS = 20, 0.25

# What the server's command lacks if a route is missing.
ROUTE_REQUIREMENTS = {
    "/collective_rpc": "VLLM_SERVER_DEV_MODE=1",
    "/reset_prefix_cache": "VLLM_SERVER_DEV_MODE=1",
    "/v1/load_lora_adapter": "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1 and --enable-lora",
}


class LogProbs(BaseModel):
    token_logprobs: list[float]
    top_logprobs: list[dict[str, float]]


class Choice(BaseModel):
    """One completion in a response."""

    index: int
    token_ids: list[int]
    logprobs: LogProbs


class _CompletionResponse(BaseModel):
    choices: list[Choice]


class _ModelCard(BaseModel):
    id: str
    parent: str | None = None  # the base model of a LoRA adapter


class _ModelList(BaseModel):
    data: list[_ModelCard]


class _CacheResetResponse(BaseModel):
    success: bool


class VLLMClient:
    """A thread-safe client. Every method raises InputError if the server is unreachable or rejects the request.

    Args:
        url: The server's address, with or without the final `/v1`.
        api_key: The key that the server requires, if any.
    """

    def __init__(self, url: str, api_key: str | None = None) -> None:
        self.url = url.rstrip("/").removesuffix("/v1")
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=api_key or "none",
            timeout=REQUEST_TIMEOUT_SECONDS,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def get_base_model_name(self) -> str:
        """Return the name under which the server's own weights are requested."""
        return next(card.id for card in self._list_models() if card.parent is None)

    def complete(self, body: Mapping[str, JsonValue]) -> list[Choice]:
        """Request completions with their token ids and log-probabilities, in order."""
        fields = {"logprobs": 0, "return_token_ids": True, "return_tokens_as_token_ids": True, **body}
        response = self._parse(_CompletionResponse, self._request("/v1/completions", fields))
        return sorted(response.choices, key=lambda choice: choice.index)

    def load_adapter(self, name: str, directory: Path) -> None:
        """Load the LoRA adapter in `directory` under `name`, replacing an earlier one."""
        # Not `load_inplace`: the server keeps that flag, and then reads the adapter from disk for every batch.
        if any(card.id == name for card in self._list_models()):
            self._request("/v1/unload_lora_adapter", {"lora_name": name})
        self._request("/v1/load_lora_adapter", {"lora_name": name, "lora_path": str(directory.resolve())})

    def reload_weights(self, directory: Path) -> None:
        """Replace the server's weights with the safetensors files in `directory`."""
        arguments: JsonValue = {"weights_path": str(directory.resolve())}
        self._request("/collective_rpc", {"method": "reload_weights", "kwargs": arguments})

    def reset_prefix_cache(self) -> None:
        """Discard the keys and values of earlier weights. The server declines while a request still holds some."""
        for _ in range(CACHE_RESET_ATTEMPTS):
            if self._parse(_CacheResetResponse, self._request("/reset_prefix_cache", {})).success:
                return
            time.sleep(CACHE_RESET_DELAY_SECONDS)
        raise InputError(f"vLLM at {self.url} did not reset its prefix cache; is another client using the server?")

    def _list_models(self) -> list[_ModelCard]:
        return self._parse(_ModelList, self._request("/v1/models")).data

    def _request(self, route: str, body: Mapping[str, JsonValue] | None = None) -> str:
        try:
            if body is None:
                return self._client.get(route, cast_to=str)
            return self._client.post(route, body=body, cast_to=str)
        except openai.APIConnectionError as error:
            raise InputError(f"cannot reach vLLM at {self.url}: {error.__cause__ or error}") from None
        except openai.APIStatusError as error:
            message = f"vLLM at {self.url} rejected {route}: {error.message}"
            if error.status_code == 404 and route in ROUTE_REQUIREMENTS:
                message += f". The server needs {ROUTE_REQUIREMENTS[route]}, and access to the run directory"
            raise InputError(message) from None

    def _parse[Response: BaseModel](self, response_type: type[Response], text: str) -> Response:
        try:
            return response_type.model_validate_json(text)
        except ValidationError:
            raise InputError(f"{self.url} is not a supported vLLM server; it answered: {text[:200]!r}") from None
