from collections.abc import Callable

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django.utils.translation import gettext as _

from chat.api.responses import build_error_response
from superchat.access.identity import (
    authenticate_token,
    authenticate_user,
    parse_bearer_token,
    reauthenticate_sockets,
)
from superchat.access.request_validation import get_request_error

View = Callable[[HttpRequest], HttpResponse]

API_PREFIX = "/super-chat/"
PUBLIC_PATHS = ("/healthz", "/sign-in/", "/language/", "/favicon.ico")
FIRST_RUN_PREFIX = "/first-run/"  # Guarded by its one-time link.


def is_api_request(request: HttpRequest) -> bool:
    return request.path_info.startswith(API_PREFIX)


def require_owner(get_response: View) -> View:
    """Deny by default: every URL requires the owner, except `PUBLIC_PATHS` and the first-run link."""

    def validate_and_respond(request: HttpRequest) -> HttpResponse:
        # curl labels any body as a form by default, and the API still parses it as JSON.
        is_json = is_api_request(request) and request.content_type != "multipart/form-data"
        error_message = get_request_error(request, include_form=not is_json)
        return _render_bad_request(request, error_message) if error_message else get_response(request)

    def middleware(request: HttpRequest) -> HttpResponse:
        # Do not parse the form of an unauthenticated request.
        if error_message := get_request_error(request, include_form=False):
            response = _render_bad_request(request, error_message)
        elif request.path_info in PUBLIC_PATHS or request.path_info.startswith(FIRST_RUN_PREFIX):
            response = validate_and_respond(request)
        elif _authenticate_request(request):
            response = validate_and_respond(request)
            if request.method == "POST" and not is_api_request(request):
                reauthenticate_sockets()  # The POST may have invalidated a session or a token.
        elif is_api_request(request):
            response = build_error_response(_("Sign in, or send a valid token."), 401)
            response["WWW-Authenticate"] = "Bearer"
        else:
            response = redirect_to_login(request.get_full_path())
        if "Cache-Control" not in response:
            add_never_cache_headers(response)
        return response

    return middleware


def render_error_page(status: int, heading: str, explanation: str) -> HttpResponse:
    """Render without the request context, so that no database query is needed."""
    page = render_to_string("superchat/problem.html", {"heading": heading, "explanation": explanation})
    return HttpResponse(page, status=status)


def _render_bad_request(request: HttpRequest, error_message: str) -> HttpResponse:
    return (
        build_error_response(error_message, 400)
        if is_api_request(request)
        else render_error_page(400, _("Bad request"), error_message)
    )


def _authenticate_request(request: HttpRequest) -> bool:
    token = parse_bearer_token(request.headers.get("Authorization", "")) if is_api_request(request) else None
    author = authenticate_user(request.user) if token is None else authenticate_token(token)
    # A browser never sends a bearer token automatically, so a token request needs no CSRF check.
    vars(request).update(author=author, csrf_processing_done=token is not None)
    return author is not None
