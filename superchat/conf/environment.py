"""Superchat's home directory, and the settings that come from the environment."""

import os
import re
import secrets
import socket
from hashlib import sha256
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import tzlocal
from django.core.exceptions import ImproperlyConfigured
from dotenv import load_dotenv
from filelock import FileLock

MIN_SECRET_KEY_LENGTH = 50


def prepare_home() -> Path:
    """Create the home if needed, and load its `.env`. Existing environment variables take precedence."""
    home = Path(os.environ.get("SUPERCHAT_HOME") or "~/.superchat").expanduser().resolve()
    try:
        (home / "locks").mkdir(parents=True, exist_ok=True)
        home.chmod(0o700)
    except OSError as error:
        raise ImproperlyConfigured(f"SUPERCHAT_HOME: cannot use {home}: {error.strerror}.") from error
    try:
        # Not django-environ's parser, which skips `NAME = value` and keeps trailing comments in values.
        load_dotenv(home / ".env", encoding="utf-8-sig", interpolate=False)
    except UnicodeError as error:
        raise ImproperlyConfigured(f"{home / '.env'} is not UTF-8 text. Save it as UTF-8.") from error
    return home


def get_secret_key(home: Path) -> str:
    if not (secret_key := os.environ.get("SUPERCHAT_SECRET_KEY", "").strip()):
        return _get_or_create_token(home, "secret.key")
    if len(secret_key) < MIN_SECRET_KEY_LENGTH:
        raise ImproperlyConfigured(
            f"SUPERCHAT_SECRET_KEY needs at least {MIN_SECRET_KEY_LENGTH} characters. "
            "Copy it from secret.key."
        )
    return secret_key


def _get_or_create_token(home: Path, name: str) -> str:
    """Return the content of `home / name`, first writing a random token if it is missing or empty."""
    path = home / name
    with FileLock(home / "locks" / "tokens.lock"):
        if not path.exists() or not path.stat().st_size:
            path.touch(mode=0o600)
            with path.open("w") as file:
                # The masker buffers streamed text that ends in a secret's prefix, and few words end in "~".
                file.write("~" + secrets.token_urlsafe(48))
                file.flush()
                os.fsync(file.fileno())
        return path.read_text().strip()


def get_url_setting(name: str, default: str = "") -> str:
    url = (os.environ.get(name) or default).strip().rstrip("/")
    try:
        parts = urlsplit(url)
        is_valid = not url or bool(parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ImproperlyConfigured(f"{name} must be a URL such as https://chat.example.org, not {url!r}.")
    return url


def get_public_url() -> str:
    """Normalize the URL as a browser does, since origins are compared as strings."""
    if not (url := get_url_setting("SUPERCHAT_PUBLIC_URL")):
        return ""
    parts = urlsplit(url)
    if re.search(r"[?#@]", url) or not re.fullmatch(r"(/[\w~-][\w.~-]*)*", parts.path, re.ASCII):
        raise ImproperlyConfigured(
            "SUPERCHAT_PUBLIC_URL takes a host, a port and a path of ASCII letters, digits and . _ ~ - only, "
            "such as https://example.org/superchat."
        )
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{parts.path}"


def get_trusted_proxies(default: str) -> list[IPv4Network | IPv6Network]:
    value = os.environ.get("SUPERCHAT_TRUSTED_PROXIES") or default
    try:
        return [ip_network(network, strict=False) for network in value.replace(",", " ").split()]
    except ValueError as error:
        raise ImproperlyConfigured(f"SUPERCHAT_TRUSTED_PROXIES: {error}.") from error


def get_machine_name() -> str:
    return os.environ.get("SUPERCHAT_MACHINE", "").strip() or socket.gethostname()


def get_machine_id(home: Path, name: str) -> str:
    """The id differs between hosts with the same name, and after a home is copied to another host or path."""
    identity = (name, str(home), _get_or_create_token(home, "locks/home-id"))
    return sha256(repr(identity).encode()).hexdigest()[:12]


def get_local_time_zone() -> str:
    """Django exports its zone as TZ, which agents inherit, so it must be the machine's own."""
    try:
        return ZoneInfo(tzlocal.get_localzone_name()).key
    except LookupError, ValueError, TypeError:
        return "UTC"
