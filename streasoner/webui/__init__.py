"""A local web page for `ask`. Gradio is imported only when the page is served."""

import os
import signal
import threading
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

lazy from starlette.middleware import Middleware
lazy from starlette.middleware.trustedhost import TrustedHostMiddleware

from streasoner.runs.manifest import BUNDLED_MODEL_NAME
from synth.common.errors import InputError
lazy from streasoner.model import load_reasoner
lazy from streasoner.webui.app import build_page, get_theme_options

MAX_UPLOAD_SIZE = "1gb"


def serve(model: str | Path | None = BUNDLED_MODEL_NAME, port: int | None = None) -> None:
    """Serve the page on localhost until interrupted.

    Uploads and downloads are kept in a private temporary directory, which is deleted on exit.

    Args:
        model: A checkpoint directory, a hub id, or None to answer without a model.
        port: The TCP port. The default is the first free one from 7860.

    Raises:
        InputError: If the `serve` extra is not installed, or `model` cannot be loaded.
    """
    if find_spec("gradio") is None:
        raise InputError("the page needs Gradio: pip install 'streasoner[serve]'")
    with TemporaryDirectory(prefix="streasoner-") as directory:
        # Gradio reads these variables on import. Inherited values could expose other files.
        os.environ.update(GRADIO_TEMP_DIR=directory, GRADIO_ANALYTICS_ENABLED="False", GRADIO_ALLOWED_PATHS="")
        os.environ.pop("GRADIO_VIBE_MODE", None)
        reasoner = None if model is None else load_reasoner(model)
        page = build_page(reasoner, str(model or ""), Path(directory))
        _, address, _ = page.launch(
            server_name="127.0.0.1",
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            pwa=False,
            enable_monitoring=False,
            run_history=False,
            footer_links=[],
            max_file_size=MAX_UPLOAD_SIZE,
            # Rejects DNS rebinding, by which another site could reach the page from the user's browser.
            app_kwargs={"middleware": [Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])]},
            quiet=True,
            prevent_thread_lock=True,
            **get_theme_options(),
        )
        print(f"Open {address} and stop with Ctrl+C.", flush=True)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that SIGTERM deletes `directory` too
        page.block_thread()
