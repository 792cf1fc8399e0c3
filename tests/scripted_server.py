"""An OpenAI-compatible server on loopback whose responses are scripted by a test."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class RawResponse:
    """A response other than a finished completion."""

    status: int
    body: dict | str
    headers: dict = field(default_factory=lambda: {"Retry-After": "0.01"})


def make_completion_body(text, finish_reason="stop", **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text, **message}}
    return {"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.append(self.headers["Authorization"])
        response = self.server.script(request)
        if not isinstance(response, RawResponse):
            response = RawResponse(
                200, make_completion_body(response if isinstance(response, str) else json.dumps(response))
            )
        is_text = isinstance(response.body, str)
        body = (response.body if is_text else json.dumps(response.body)).encode()
        headers = {"Content-Type": "text/html" if is_text else "application/json", "Content-Length": len(body)}
        try:
            self.send_response(response.status)
            for name, value in (headers | response.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # the client timed out

    def log_message(self, *_):
        pass


@contextmanager
def run_scripted_server(script):
    """`script` is a function of the request's body, or a list of texts, dicts or `RawResponse`s.

    The server has `url`, and lists the `requests` and the `keys` it was sent.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script = script if callable(script) else lambda _: script[min(len(server.requests), len(script)) - 1]
        server.requests, server.keys = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
