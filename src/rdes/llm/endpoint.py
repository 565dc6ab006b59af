"""A server's address, and the key that may go to it.

Settings are saved in model folders that someone else may have made, so they never say which key to send.
The name of the environment variable does.
"""

import os
import re
from urllib.parse import urlsplit

from rdes.errors import InputError

OPENAI = "https://api.openai.com/v1"
PORTS = {"http": 80, "https": 443}


def origin(url: str) -> tuple[str, str, int]:
    """Scheme, host and port. An error never repeats the address, which may hold a password."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise InputError("The server's address has a malformed host or port") from None
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError("The server's address must hold no user, password or query: keys come from the environment")
    if parts.scheme not in PORTS or not parts.hostname or not re.fullmatch(r"[\w.:\[\]-]+", parts.netloc, re.ASCII):
        raise InputError("The server's address must look like https://HOST/v1 or http://HOST:PORT/v1")
    return parts.scheme, parts.hostname, port or PORTS[parts.scheme]


def named_url() -> str | None:
    """The server that the user's environment names."""
    return os.environ.get("OPENAI_BASE_URL") or None


def default_url() -> str:
    return named_url() or OPENAI


def is_default(url: str) -> bool:
    """Whether the user's OPENAI_* variables are meant for this server."""
    return origin(url) == origin(default_url())


def key_variable(url: str) -> str:
    """The environment variable with this server's key. A look-alike such as api-deepseek.com gets another name."""
    if is_default(url):
        return "OPENAI_API_KEY"
    scheme, host, port = origin(url)
    name = re.sub(r"[\W_]", lambda found: {".": "_", "-": "__"}.get(found[0], "___"), host)
    ending = "" if (scheme, port) == ("https", 443) else f"_{scheme}_{port}"
    return f"RDES_KEY_{name}{ending}".upper()


def api_key(url: str) -> str:
    """The key for this server, or "" where the user has set none."""
    variable = key_variable(url)
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Copy the key again.")
    return key


def private_headers(url: str) -> list[str]:
    """Headers that the OpenAI client fills from the environment, and that this server must not get."""
    if is_default(url):
        return []
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
    return ["OpenAI-Organization", "OpenAI-Project", *filter(None, custom)]
