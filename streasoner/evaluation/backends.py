"""Sources of completions: a local model, a chat endpoint, or a local encoder with its backbone on vLLM."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Protocol

from bench.selection.episode import build_first_turn
from streasoner.config.evaluation import EvalSettings
from streasoner.evaluation.plan import Request
from streasoner.evaluation.progress import ProgressCallback
from streasoner.evaluation.schemas import Response
from streasoner.runs.manifest import (
    BUNDLED_MODEL_DIRECTORY,
    BUNDLED_MODEL_NAME,
    is_finished_step,
    resolve_model_path,
)
from streasoner.runs.stages import READ_EVERYTHING
from synth.common.errors import InputError
lazy from encoders.plot import render_plot_png
lazy from streasoner.evaluation.selection import generate_with_selection
lazy from streasoner.inference import sample
lazy from streasoner.inference.vllm import build_embeddings_request, load_embedder, verify_served_export
lazy from streasoner.model import Reasoner, load_reasoner
lazy from streasoner.model.prompts import SYSTEM_PROMPT, build_user_message
lazy from synth.llm_client import CompletionResponse, Endpoint, InvalidResponseError, Message

type ModelSource = str | Path | Reasoner
type RequestSender = Callable[..., CompletionResponse]  # takes `temperature`, `top_p` and `seed`

_HASH_BLOCK_BYTES = 1 << 16
_HASH_BLOCKS_PER_FILE = 256
_HASH_VALUES_PER_TENSOR = 4096


class Backend(Protocol):
    """Generates the responses of an evaluation."""

    name: str  # shown in reports
    identity: str  # differs between models that may give different completions

    def prepare_requests(self, requests: Sequence[Request]) -> None:
        """Validate all pending requests before any is generated."""

    def generate_responses(self, requests: Sequence[Request], advance: ProgressCallback) -> Iterator[Response]:
        """Yield a response for each request, and call `advance` with counts of finished completions."""


def create_backend(model: ModelSource | None, endpoint: Endpoint | None, settings: EvalSettings) -> Backend:
    """Return the backend for a model, an endpoint, both (vLLM), or neither (the bundled model).

    Raises:
        InputError: If a loaded `Reasoner` is combined with an endpoint.
    """
    if endpoint is None:
        return LocalBackend(BUNDLED_MODEL_NAME if model is None else model, settings)
    if model is None:
        return ChatBackend(endpoint, settings)
    if not isinstance(model, str | Path):
        raise InputError("with `endpoint`, `model` must be the directory of a plain export, not a loaded Reasoner")
    return VLLMBackend(model, endpoint, settings)


class LocalBackend:
    """Runs a model in this process. A checkpoint is loaded only if a request is pending."""

    def __init__(self, model: ModelSource, settings: EvalSettings) -> None:
        self.settings = settings
        self.path: str | Path | None = None
        if isinstance(model, str | Path):
            self.path = resolve_model_path(model)
            self.name = BUNDLED_MODEL_NAME if self.path == BUNDLED_MODEL_DIRECTORY else str(self.path)
            self.identity = _hash_checkpoint(Path(self.path)) if Path(self.path).is_dir() else str(self.path)
        else:
            self.reasoner = model
            self.name, self.identity = "a loaded Reasoner", _hash_reasoner(model)

    @cached_property
    def reasoner(self) -> Reasoner:
        return load_reasoner(str(self.path))

    @cached_property
    def full_input_reasoner(self) -> Reasoner | None:
        """The `read-everything` baseline from the same run directory, if it was trained."""
        if self.path is None:
            return None
        directory = Path(self.path).parent / READ_EVERYTHING
        return load_reasoner(directory) if is_finished_step(directory) else None

    def prepare_requests(self, requests: Sequence[Request]) -> None:
        """Encode every prompt, so that one that exceeds the context raises before any generation."""
        turns = [build_first_turn(request.prompt_item, self.reasoner.selection) for request in requests]
        prompts = self.reasoner.encode_batch(turns)
        self.prompts = {request.key: prompt for request, prompt in zip(requests, prompts, strict=True)}

    def generate_responses(self, requests: Sequence[Request], advance: ProgressCallback) -> Iterator[Response]:
        get_temperature = attrgetter("temperature")
        for _, group in groupby(sorted(requests, key=get_temperature), get_temperature):
            batch = list(group)
            if self.reasoner.selection:
                yield from generate_with_selection(self.reasoner, self.full_input_reasoner, batch, self.settings)
                advance(sum(len(request.seeds) for request in batch))
            else:
                yield from self._sample_responses(batch, advance)

    def _sample_responses(self, requests: Sequence[Request], advance: ProgressCallback) -> Iterator[Response]:
        prompts = [self.prompts[request.key] for request in requests]
        outputs = sample(
            self.reasoner,
            prompts,
            [len(request.seeds) for request in requests],
            temperature=requests[0].temperature,
            top_p=self.settings.top_p,
            max_new_tokens=self.settings.max_new_tokens,
            seed=[request.seeds[0] for request in requests],
            on_done=advance,
        )
        for request, prompt, completions in zip(requests, prompts, outputs, strict=True):
            yield Response(
                control=request.control,
                idx=request.idx,
                response=completions[0].text,
                samples=[completion.text for completion in completions] if len(completions) > 1 else None,
                truncated=sum(not completion.finished for completion in completions) / len(completions),
                prompt_tokens=len(prompt),
                reply_tokens=sum(len(completion.ids) for completion in completions),
            )


class ChatBackend:
    """Sends the ST-Bench prompt to an OpenAI-compatible chat endpoint, with the series as text or as a plot."""

    def __init__(self, endpoint: Endpoint, settings: EvalSettings) -> None:
        self.endpoint, self.settings = endpoint, settings
        self.name = self.identity = f"{endpoint.model} ({settings.mode}) at {endpoint.url}"

    def prepare_requests(self, requests: Sequence[Request]) -> None:
        """Do nothing: only the server knows its context length."""

    def generate_responses(self, requests: Sequence[Request], advance: ProgressCallback) -> Iterator[Response]:
        return _query_endpoint(self.endpoint, requests, self._build_sender, self.settings.top_p, advance)

    def _build_sender(self, request: Request) -> RequestSender:
        text = build_user_message(request.prompt_item, self.settings.mode)
        user_message: Message = {"role": "user", "content": text}
        if self.settings.mode == "image":
            image = base64.b64encode(render_plot_png(request.prompt_item.observation.values)).decode()
            image_part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}
            user_message = {"role": "user", "content": [image_part, {"type": "text", "text": text}]}
        messages = [{"role": "system", "content": SYSTEM_PROMPT}, user_message]
        return partial(self.endpoint.complete, messages, max_tokens=self.settings.max_new_tokens)


class VLLMBackend(LocalBackend):
    """Runs the encoder of a plain export in this process, and sends prompt embeddings to a vLLM server."""

    def __init__(self, export_directory: str | Path, endpoint: Endpoint, settings: EvalSettings) -> None:
        super().__init__(export_directory, settings)
        self.endpoint = endpoint
        self.is_verified = False
        self.name += f" at {endpoint.url}"
        self.identity += f" at {endpoint.url}"

    @cached_property
    def reasoner(self) -> Reasoner:
        embedder = load_embedder(str(self.path))
        if embedder.selection:
            raise InputError(f"{self.path} selects segments over several turns, which vLLM cannot run; omit `endpoint`")
        return embedder

    def generate_responses(self, requests: Sequence[Request], advance: ProgressCallback) -> Iterator[Response]:
        if requests and not self.is_verified:
            shortest_prompt = min((self.prompts[request.key] for request in requests), key=len)
            verify_served_export(str(self.path), self.reasoner, shortest_prompt, self.endpoint)
            self.is_verified = True
        return _query_endpoint(self.endpoint, requests, self._build_sender, self.settings.top_p, advance)

    def _build_sender(self, request: Request) -> RequestSender:
        prompt = self.prompts[request.key]
        max_tokens = min(self.settings.max_new_tokens, self.reasoner.context_length - len(prompt))
        fields = build_embeddings_request(self.reasoner, prompt)
        return partial(self.endpoint.complete_raw_prompt, fields, max_tokens=max_tokens)


def _query_endpoint(
    endpoint: Endpoint,
    requests: Sequence[Request],
    build_sender: Callable[[Request], RequestSender],
    top_p: float,
    advance: ProgressCallback,
) -> Iterator[Response]:
    def get_response(job: tuple[Request, RequestSender]) -> Response:
        request, send = job
        try:
            completions = [
                send(temperature=request.temperature, top_p=top_p if top_p < 1 else None, seed=seed)
                for seed in request.seeds
            ]
        except InvalidResponseError as error:
            return Response(control=request.control, idx=request.idx, response="", error=str(error))
        return _merge_completions(request, completions)

    # Senders are built in this thread, because matplotlib is not thread-safe.
    responses = endpoint.map(get_response, ((request, build_sender(request)) for request in requests))
    sample_counts = {request.key: len(request.seeds) for request in requests}
    for response in responses:
        advance(sample_counts[response.key])
        yield response


def _merge_completions(request: Request, completions: Sequence[CompletionResponse]) -> Response:
    texts = [completion.text_with_reasoning for completion in completions]
    response = Response(
        control=request.control,
        idx=request.idx,
        response=texts[0],
        samples=texts if len(texts) > 1 else None,
        truncated=sum(completion.truncated for completion in completions) / len(completions),
    )
    if dropped := {name for completion in completions for name in completion.dropped_parameters}:
        response.dropped_parameters = sorted(dropped)
    if all(completion.prompt_tokens for completion in completions):  # otherwise usage is unknown, not zero
        response.prompt_tokens = sum(completion.prompt_tokens for completion in completions)
        response.reply_tokens = sum(completion.completion_tokens for completion in completions)
    return response


def _hash_checkpoint(directory: Path) -> str:
    """Hash evenly spaced blocks of each model file, which detects retraining without reading all the weights."""
    digest = hashlib.sha256()
    patterns = ("*.safetensors", "*config.json", "tokenizer.json")
    for path in sorted(path for pattern in patterns for path in directory.glob(pattern)):
        size = path.stat().st_size
        with path.open("rb") as file:
            for offset in range(0, size, max(_HASH_BLOCK_BYTES, size // _HASH_BLOCKS_PER_FILE)):
                file.seek(offset)
                digest.update(file.read(_HASH_BLOCK_BYTES))
    return f"weights {digest.hexdigest()[:16]}"


def _hash_reasoner(reasoner: Reasoner) -> str:
    """Hash the config, and evenly spaced values of each tensor."""
    digest = hashlib.sha256(reasoner.model.config.to_json_string().encode())
    for tensor in reasoner.model.state_dict().values():
        stride = tensor.numel() // _HASH_VALUES_PER_TENSOR | 1  # an odd stride does not stay in one column
        digest.update(tensor.flatten()[::stride].float().cpu().numpy().tobytes())
    return f"loaded weights {digest.hexdigest()[:16]}"
