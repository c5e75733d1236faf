"""Finds the credentials in URLs, in each encoding that an error message or a request can contain."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, unquote

# The password ends at the URL's last `@`, and may hold `@`, `/` or `#` unencoded. `host:80/@path` has none.
_USERINFO_PATTERN = re.compile(
    r"""
    (?P<scheme>\w*)://
    (?P<user>[^\s:/"\[]*)
    (?::(?!\d+/)(?P<password>(?:(?!://)[^\s"])*))?
    @
    """,
    re.VERBOSE,
)
_QUERY_PARAMETER_PATTERN = re.compile(r"[?&]([\w-]+)=([^\s&#\"]+)")
# In other schemes, such as ssh and postgresql, a user name without a password is an account and not a token.
_TOKEN_SCHEMES = ("http", "https", "ws", "wss", "socks5", "socks5h", "redis", "rediss")


@dataclass(frozen=True)
class Credential:
    user: str  # Neither field is percent-decoded.
    password: str

    def encode_basic(self) -> set[str]:
        """Return the values of a Basic authorization header. Clients differ in the character encoding."""
        userinfo = f"{unquote(self.user)}:{unquote(self.password)}"
        encoded_values = (userinfo.encode(encoding, errors="replace") for encoding in ("utf-8", "latin-1"))
        return {base64.b64encode(data).decode() for data in encoded_values}


def find_credentials(text: str) -> Iterator[Credential]:
    for match in _USERINFO_PATTERN.finditer(text) if "://" in text else ():
        if match["password"] or (match["user"] and match["scheme"].lower() in _TOKEN_SCHEMES):
            yield Credential(match["user"], match["password"] or "")


def find_query_parameters(text: str) -> list[tuple[str, str]]:
    return _QUERY_PARAMETER_PATTERN.findall(text) if "://" in text else []


def list_encodings(component: str) -> set[str]:
    """Return a URL's `component` as written, decoded, and percent-encoded as HTTP clients normalise it."""
    decoded = unquote(component)
    safe_sets = ("", "!$&'()*+,;=", "!$&'()*+,;=:")
    return {component, decoded, *(quote(decoded, safe, errors="replace") for safe in safe_sets)}
