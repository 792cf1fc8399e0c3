"""A loopback server with the routes of vLLM that streasoner uses, backed by stock transformers and PEFT."""

import base64
import json
import threading
from contextlib import contextmanager
from copy import deepcopy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from pathlib import Path

import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL_NAME = "served-model"


class RejectedRequestError(Exception):
    pass


class ScriptedVLLM:
    """Until its prefix cache is reset it samples with the earlier weights, which is the worst that a real one does."""

    def __init__(self, directory):
        self.base_model = AutoModelForCausalLM.from_pretrained(directory)
        self.tokenizer = AutoTokenizer.from_pretrained(directory)
        self.models = {MODEL_NAME: self.base_model}
        self.cached_models = deepcopy(self.models)
        self.requests, self.keys, self.embedding_dtypes = [], [], set()
        self.log_prob_offset = 0.0  # added to the log-probabilities of sampled tokens
        self.routes = {
            "/v1/models": self.list_models,
            "/v1/completions": self.complete,
            "/v1/load_lora_adapter": self.load_adapter,
            "/v1/unload_lora_adapter": self.unload_adapter,
            "/collective_rpc": self.reload_weights,
            "/reset_prefix_cache": self.reset_prefix_cache,
        }

    def list_models(self):
        return {"data": [{"id": name, "parent": None if name == MODEL_NAME else MODEL_NAME} for name in self.models]}

    def load_adapter(self, lora_name, lora_path):
        if lora_name in self.models or any("lora_" not in name for name in self.read_adapter(lora_path)):
            raise RejectedRequestError
        self.models[lora_name] = PeftModel.from_pretrained(deepcopy(self.base_model), lora_path, torch_device="cpu")

    def read_adapter(self, directory):
        return load_file(Path(directory, "adapter_model.safetensors"))

    def unload_adapter(self, lora_name):
        del self.models[lora_name]

    def reload_weights(self, method, kwargs):
        weights = load_file(Path(kwargs["weights_path"], "model.safetensors"))
        if method != "reload_weights" or weights.keys() != self.base_model.state_dict().keys():
            raise RejectedRequestError
        self.base_model.load_state_dict(weights)

    def reset_prefix_cache(self):
        self.cached_models = deepcopy(self.models)
        return {"success": True}

    def complete(self, model, prompt_embeds, seed, n=1, **options):
        embeddings = torch.load(BytesIO(base64.b64decode(prompt_embeds)), weights_only=True)
        if "ignore_eos" not in options:
            self.embedding_dtypes.add(embeddings.dtype)
        model, generator = self.cached_models.get(model, self.base_model), torch.Generator().manual_seed(seed)
        choices = [{"index": index, **self.sample(model, embeddings, generator, **options)} for index in range(n)]
        return {"choices": choices[::-1]}

    @torch.no_grad()
    def sample(self, model, embeddings, generator, max_tokens, temperature, logprobs=0, **options):
        stop_ids = [] if options.get("ignore_eos") else options.get("stop_token_ids", [self.tokenizer.eos_token_id])
        ids, token_log_probs, top_log_probs, inputs = [], [], [], embeddings.float()
        while len(ids) < max_tokens and not (ids and ids[-1] in stop_ids):
            logits = model(inputs_embeds=inputs[None]).logits[0, -1]
            for token, bias in options.get("logit_bias", {}).items():
                logits[int(token)] += bias
            log_probs = (logits / (temperature or 1)).log_softmax(-1)
            token = torch.multinomial(log_probs.exp(), 1, generator=generator)[0] if temperature else logits.argmax()
            ids.append(int(token))
            token_log_probs.append(log_probs[token].item() + self.log_prob_offset)
            top_ids = log_probs.topk(logprobs).indices.tolist()
            top_log_probs.append({f"token_id:{top_id}": log_probs[top_id].item() for top_id in top_ids})
            inputs = torch.cat([inputs, model.get_input_embeddings()(token)[None]])
        return {
            "text": self.tokenizer.decode([token for token in ids if token not in stop_ids]),
            "finish_reason": "stop" if ids[-1] in stop_ids else "length",
            "token_ids": ids,
            "logprobs": {"token_logprobs": token_log_probs, "top_logprobs": top_log_probs},
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        engine, body = self.server.engine, self.rfile.read(int(self.headers["Content-Length"] or 0))
        with self.server.lock:
            engine.requests.append(self.path)
            engine.keys.append(self.headers["Authorization"])
            if self.path not in engine.routes:
                return self.respond(404, {"detail": "Not Found"})
            try:
                return self.respond(200, engine.routes[self.path](**json.loads(body or "{}")))
            except RejectedRequestError:
                return self.respond(400, {"error": {"message": "invalid weights"}})

    do_GET = do_POST

    def respond(self, status, result):
        body = b"" if result is None else json.dumps(result).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_vllm(directory):
    """Serve the stock model in `directory`. Yields the `ScriptedVLLM`, with its address as `url`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.engine, server.lock = ScriptedVLLM(directory), threading.Lock()
        server.engine.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.engine
        finally:
            server.shutdown()
