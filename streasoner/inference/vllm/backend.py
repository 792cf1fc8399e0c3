"""Samples the rollouts of a reinforcement-learning stage on a vLLM server."""

import json
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import torch
from pydantic import JsonValue
from safetensors.torch import save_file

from streasoner.inference.engine import Completion
from streasoner.inference.vllm.client import VLLMClient
from streasoner.inference.vllm.embeddings import build_embeddings_request, compute_prompt_embeddings
from streasoner.inference.vllm.probe import verify_server
from streasoner.model import Prompt, Reasoner, lora
from streasoner.model.backbone import ENCODER_MODULE_NAME
from streasoner.runs.distributed import DistributedContext
from synth.common.errors import InputError

ADAPTER_NAME = "streasoner-policy"
MAX_CONCURRENT_REQUESTS = 256


class VLLMBackend:
    """A `RolloutBackend` that encodes the series here, and decodes on a server that this trainer has to itself.

    Args:
        reasoner: The copy of the policy that encodes the prompts and holds the weights to publish.
        url: The server's address.
        weights_directory: Where weights are written for the server, which must see it under the same path.
        probe_prompt: The prompt on which the server is compared with `reasoner` after each update.
        temperature: The temperature of the trainer's log-probabilities.

    Raises:
        InputError: If a stock server cannot run the model, or there is none at `url`.
    """

    prefers_wide_batches = True

    def __init__(
        self, reasoner: Reasoner, url: str, weights_directory: Path, probe_prompt: Prompt, temperature: float
    ) -> None:
        if reasoner.token_shift or reasoner.input_mode == "image":
            raise InputError(
                f"vllm_url needs a model without token shift or images; got token_shift={reasoner.token_shift} "
                f"and input_mode={reasoner.input_mode}"
            )
        self.reasoner, self.weights_directory = reasoner, weights_directory
        self.probe_prompt, self.temperature = probe_prompt, temperature
        self.client = VLLMClient(url)
        base_model_name = self.client.get_base_model_name()
        self.model_name = ADAPTER_NAME if lora.has_adapter(reasoner.model) else base_model_name
        self.probe_difference: float | None = None

    def sample(
        self,
        prompts: Sequence[Prompt],
        counts: Sequence[int],
        *,
        temperature: float,
        max_new_tokens: int,
        seeds: Sequence[int],
    ) -> list[list[Completion]]:
        reasoner, responses = self.reasoner, []
        with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as executor:
            for prompt, count, seed in zip(prompts, counts, seeds, strict=True):
                body: dict[str, JsonValue] = {
                    **build_embeddings_request(reasoner, prompt, torch.bfloat16),
                    "model": self.model_name,
                    "n": count,
                    "seed": seed,
                    "temperature": temperature,
                    "max_tokens": min(max_new_tokens, reasoner.context_length - len(prompt)),
                    "stop_token_ids": list(reasoner.stop_ids),
                }
                responses.append(executor.submit(self._request_completions, body))
        return [response.result() for response in responses]

    def reuse_prefixes(self) -> AbstractContextManager[None]:
        """Return an empty context: the server has a prefix cache of its own."""
        return nullcontext()

    def publish_weights(self) -> None:
        """Send the weights to the server, and verify that it uses them. Every process must call this.

        Raises:
            InputError: If the server rejects the weights, or then gives other log-probabilities than `reasoner`.
        """
        distributed_context = DistributedContext()
        distributed_context.barrier()  # no process is still sampling
        distributed_context.run_on_main_process(self._update_server)

    def close(self) -> None:
        """Delete the published weights."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self.weights_directory)

    def _request_completions(self, body: dict[str, JsonValue]) -> list[Completion]:
        stop_ids, decode = self.reasoner.stop_ids, self.reasoner.decode
        return [
            Completion(
                choice.token_ids,
                decode(choice.token_ids),
                choice.token_ids[-1] in stop_ids,
                choice.logprobs.token_logprobs,
            )
            for choice in self.client.complete(body)
        ]

    def _update_server(self) -> None:
        self.weights_directory.mkdir(parents=True, exist_ok=True)
        if lora.has_adapter(self.reasoner.model):
            write_adapter(self.reasoner, self.weights_directory)
            self.client.load_adapter(ADAPTER_NAME, self.weights_directory)
        else:
            write_backbone(self.reasoner, self.weights_directory)
            self.client.reload_weights(self.weights_directory)
        self.client.reset_prefix_cache()
        embeddings = compute_prompt_embeddings(self.reasoner, self.probe_prompt)
        self.probe_difference = verify_server(
            self.client, self.model_name, self.reasoner.language_model, embeddings, self.temperature
        )


def write_adapter(reasoner: Reasoner, directory: Path) -> None:
    """Write the LoRA weights in PEFT's format, without the encoder, which vLLM rejects."""
    (adapter,) = reasoner.model.active_adapters
    weights = {
        name.replace(f".{adapter}.", "."): weight.detach().cpu()
        for name, weight in reasoner.model.named_parameters()
        if ".lora_" in name
    }
    save_file(weights, directory / lora.ADAPTER_WEIGHTS_FILENAME)
    config = reasoner.model.peft_config[adapter]
    fields = {
        "peft_type": "LORA",
        "r": config.r,
        "lora_alpha": config.lora_alpha,
        "use_rslora": config.use_rslora,
        "target_modules": sorted({name.split(".")[-3] for name in weights}),
    }
    (directory / lora.ADAPTER_CONFIG_FILENAME).write_text(json.dumps(fields), encoding="utf-8")


def write_backbone(reasoner: Reasoner, directory: Path) -> None:
    """Write the language model's weights under their stock names, without the encoder."""
    # A tied head is written too: vLLM's CPU backend keeps a packed copy of it, which would otherwise stay stale.
    weights = {
        name: weight.detach().to("cpu", copy=weight is reasoner.head.weight)
        for name, weight in reasoner.model.named_parameters(remove_duplicate=False)
        if ENCODER_MODULE_NAME not in name
    }
    save_file(weights, directory / "model.safetensors")
