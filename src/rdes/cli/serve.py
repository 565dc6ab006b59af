"""`rdes serve`: answer HTTP requests with a model."""

import ipaddress
import logging
import socket
from argparse import Namespace

from rdes.cli.options import load
from rdes.errors import InputError, require

log = logging.getLogger("rdes")

HOST, PORT = "127.0.0.1", 8000


def run(arguments: Namespace) -> int:
    uvicorn, _ = require("uvicorn", "serve"), require("fastapi", "serve")
    from rdes.serving.app import create_app

    estimator = load(arguments)
    model = estimator.current_model(asking=True)
    if arguments.precision is not None:
        model.operating_point(arguments.precision)  # refuses one that is out of reach
    model.look_up(model.pool.inputs[:1])  # loads the encoder, so that the first request does not wait for it
    host = arguments.host or HOST
    with _listening(host, PORT if arguments.port is None else arguments.port) as listener:
        address, port = listener.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        if ipaddress.ip_address(address).is_loopback:  # or a web page could reach it under a name of its own
            hosts = ["localhost", host, name]
        else:
            hosts = ["*"]
            log.warning("Whoever reaches this address can use the model and read its examples. There is no login.")
        log.info(f"Serving {arguments.model} at http://{name}:{port}. Its API is described at /docs.")
        config = uvicorn.Config(create_app(estimator, arguments.budget, hosts), log_level="warning")
        try:
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:
            log.info("Stopped.")
    return 0


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
