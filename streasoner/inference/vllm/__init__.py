"""Sampling on a stock vLLM server, which receives prompt embeddings in place of text."""

from streasoner.inference.vllm.backend import VLLMBackend
from streasoner.inference.vllm.embeddings import build_embeddings_request, load_embedder
from streasoner.inference.vllm.probe import verify_served_export

__all__ = ["VLLMBackend", "build_embeddings_request", "load_embedder", "verify_served_export"]
