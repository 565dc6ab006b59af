"""Starts a real llama-server on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.llm.gguf_export import export

INSTALLED = Path(__file__).parents[2] / ".venv/llama/bin"


@contextmanager
def llama_server(model: str, folder: Path, context_length: int):
    """Serves `model` under the name "smol", and gives its base URL."""
    program = shutil.which("llama-server") or shutil.which("llama-server", path=INSTALLED)
    if not program:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("llama-server is not installed: run .ci/install-llama-server")
    weights, log = export(model, folder / "smol.gguf"), folder / "server.log"
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    options = f"--alias smol --host 127.0.0.1 --port {port} -c {2 * context_length} -np 2 -t 1 --offline --no-webui"
    with (
        log.open("w") as output,
        subprocess.Popen([program, "-m", weights, *options.split()], stdout=output, stderr=output) as server,
    ):
        try:
            while not _healthy(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()
            weights.unlink()


def _healthy(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    with suppress(ConnectionError):
        connection.request("GET", "/health")
        with connection.getresponse() as response:
            return response.status == 200
    return False
