"""Checks that a vLLM server has the expected weights, by comparing log-probabilities."""

import os
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, PreTrainedModel

from streasoner.inference.vllm.client import VLLMClient
from streasoner.inference.vllm.embeddings import NEUTRAL_SAMPLING, compute_prompt_embeddings, serialize_embeddings
from streasoner.model import Prompt, Reasoner
from streasoner.model.checkpoint import suppress_transformers_logging
from synth.common.errors import InputError
from synth.llm_client import API_KEY_VARIABLE, Endpoint

PROBE_TOKEN_COUNT, PROBE_ALTERNATIVE_COUNT = 16, 5
MAX_PROBE_DIFFERENCE = 0.25  # in nats at temperature 1; one bfloat16 step of a logit above 16 is 0.125


@torch.no_grad()
def verify_server(
    client: VLLMClient, model_name: str, model: PreTrainedModel, embeddings: Tensor, temperature: float = 1.0
) -> float:
    """Let the server continue a prompt, and compare its most probable tokens at each position with `model`.

    Args:
        client: The server.
        model_name: The model or adapter to request.
        model: A causal language model with the expected weights.
        embeddings: The prompt, as [tokens, width].
        temperature: The temperature at which the server must report log-probabilities.

    Returns:
        The mean absolute difference of the log-probabilities.

    Raises:
        InputError: If the difference is larger than rounding explains.
    """
    (choice,) = client.complete(
        {
            "model": model_name,
            "prompt_embeds": serialize_embeddings(embeddings),
            "max_tokens": min(PROBE_TOKEN_COUNT, model.config.max_position_embeddings - len(embeddings)),
            "logprobs": PROBE_ALTERNATIVE_COUNT,
            "temperature": temperature,
            "seed": 0,
            "ignore_eos": True,
            **NEUTRAL_SAMPLING,
        }
    )
    positions, token_ids, served_log_probs = [], [], []
    for position, alternatives in enumerate(choice.logprobs.top_logprobs):
        for token, log_prob in alternatives.items():
            positions.append(position)
            token_ids.append(int(token.removeprefix("token_id:")))
            served_log_probs.append(log_prob)

    difference = torch.inf
    if max(token_ids) < model.config.vocab_size:
        input_ids = torch.tensor(choice.token_ids[:-1], dtype=torch.long, device=model.device)
        continuation = model.get_input_embeddings()(input_ids)
        inputs = torch.cat([embeddings.to(continuation), continuation])[None]
        logits = model(inputs_embeds=inputs, logits_to_keep=len(choice.token_ids), use_cache=False).logits[0]
        log_probs = (logits.float() / temperature).log_softmax(-1)[positions, token_ids].cpu()
        difference = (log_probs - torch.tensor(served_log_probs)).abs().mean().item()
    if not difference <= MAX_PROBE_DIFFERENCE / temperature:
        remedy = "" if temperature == 1 else ", or lacks --logprobs-mode processed_logprobs"
        raise InputError(
            f"vLLM at {client.url} serves other weights than expected as '{model_name}'{remedy}: "
            f"the log-probabilities of a probe differ by {difference:.2f} on average"
        )
    return difference


def verify_served_export(export: str | Path, embedder: Reasoner, prompt: Prompt, endpoint: Endpoint) -> float:
    """Check with `verify_server` that `endpoint` serves the plain export in the directory `export`.

    It runs one forward pass of the exported backbone on the CPU, so `prompt` should be short.
    """
    with suppress_transformers_logging():
        model = AutoModelForCausalLM.from_pretrained(export, use_safetensors=True, trust_remote_code=False)
    client = VLLMClient(endpoint.url, os.environ.get(API_KEY_VARIABLE, "").strip())
    return verify_server(client, endpoint.model, model, compute_prompt_embeddings(embedder, prompt))
