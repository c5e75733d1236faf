"""The django-ninja application: its routers, its error responses and its OpenAPI document."""

from collections.abc import Callable, Iterable
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.http import Http404, HttpRequest, HttpResponseBase, JsonResponse, RawPostDataException
from django.urls import URLPattern, URLResolver
from django.utils.translation import gettext as _
from ninja import NinjaAPI, Router
from ninja.errors import HttpError, ValidationError

from chat.api import approvals, attention, autotag, catalog, messages, search, tickets, topics
from chat.api.requests import format_validation_error
from chat.api.responses import build_error_response
from chat.utils import limits
from chat.utils.errors import InvalidRequestError, NotFoundError

ROUTERS = [
    module.router for module in (messages, approvals, topics, tickets, search, attention, catalog, autotag)
]


def build_api_urls(
    version: str, extra_routers: Iterable[Router]
) -> tuple[list[URLResolver | URLPattern], str, str]:
    """Return the URL configuration. Middleware authenticates every path, including the OpenAPI document."""
    api = _Api(
        title="Superchat",
        version=version,
        description='An error is `{"error": "…"}`, with the status 400, 401, 403, 404, 413, 500 or 503.',
        docs_url=None,  # The interactive pages load scripts from another site.
        urls_namespace="api",
    )
    for error_type in (
        InvalidRequestError,
        ValidationError,
        HttpError,
        Http404,
        RequestDataTooBig,
        RawPostDataException,
    ):
        api.add_exception_handler(error_type, _handle_error)
    for router in (*ROUTERS, *extra_routers):
        api.add_router("", router)
    patterns, app_name, namespace = api.urls
    for pattern in patterns:
        assert isinstance(pattern, URLPattern)
        pattern.callback = _wrap_view(pattern.callback)
    return patterns, app_name, namespace


class _Api(NinjaAPI):
    def get_openapi_schema(self, **kwargs: Any) -> Any:
        document = super().get_openapi_schema(**kwargs)
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        return document

    def get_openapi_operation_id(self, operation: Any) -> str:
        return str(operation.view_func.__name__)


def _wrap_view(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Restore Django's CSRF check, which django-ninja turns off, and turn a 405 into a JSON 404."""

    def checked_view(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        response = view(request, **kwargs)
        if response.status_code == 405:
            return build_error_response(
                _("This call takes %s.") % ", ".join(sorted(response["Allow"].split(", "))), 404
            )
        return response

    return checked_view


def _handle_error(request: HttpRequest, error: Any) -> JsonResponse:
    match error:
        case InvalidRequestError():
            return build_error_response(error, 404 if isinstance(error, NotFoundError) else 400)
        case ValidationError(errors=[first_error, *_others]):
            # The location starts with the source, such as "body", and the name of the view's parameter.
            location = first_error["loc"][2:] if first_error["loc"][0] == "body" else first_error["loc"][-1:]
            return build_error_response(format_validation_error(first_error | {"loc": location}), 400)
        case Http404():
            return build_error_response(_("There is no such call or file."), 404)
        case RequestDataTooBig():
            return build_error_response(limits.describe_message_limit(), 400)
    return build_error_response(_("Send a JSON object."), 400)
