from collections.abc import Iterable, Mapping

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.models import AbstractBaseUser, AnonymousUser
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest, parse_cookie

from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.stream.authors import Author
from chat.utils.text import sanitize_text
from superchat.models import ApiToken


def decode_headers(pairs: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """Return headers by lower-case name. For a repeated header, the last value is used."""
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in pairs}


def parse_bearer_token(authorization: str) -> str | None:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def authenticate_token(token: str) -> Author | None:
    api_token = ApiToken.find(token)
    return Author(api_token.name, owner=True) if api_token else None


def authenticate_user(user: AbstractBaseUser | AnonymousUser) -> Author | None:
    return Author(user.get_username(), owner=True) if getattr(user, "is_superuser", False) else None


def authenticate_headers(headers: Mapping[str, str], allow_cookie: bool = True) -> Author | None:
    """Authenticate requests that bypass Django's middleware, such as WebSocket handshakes."""
    if (token := parse_bearer_token(headers.get("authorization", ""))) is not None:
        return authenticate_token(token)
    if not allow_cookie:
        return None
    request = HttpRequest()
    session_key = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME, "")
    request.session = SessionStore(sanitize_text(session_key))
    return authenticate_user(get_user(request))


@action
def reauthenticate_sockets() -> None:
    """Make every open WebSocket, in every process, revalidate its credentials."""
    record_change(ChangeType.ACCESS)
