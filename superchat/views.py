import sys
from typing import Any

from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.core.exceptions import ValidationError
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from chat.api.responses import build_error_response
from chat.runtime import counters
from chat.runtime.storage_errors import describe_failed_write, is_storage_error
from superchat.access import throttle
from superchat.access.identity import authenticate_user
from superchat.access.middleware import is_api_request, render_error_page
from superchat.first_run.link import has_owner


class SignInForm(AuthenticationForm):
    retry_after_minutes = 0

    def clean(self) -> dict[str, Any]:
        assert self.request
        if minutes := throttle.consume_attempt(self.request):
            self.retry_after_minutes = minutes
            raise ValidationError(_("Too many failed attempts. Try again in %d min.") % minutes)
        return super().clean()

    def confirm_login_allowed(self, user: User) -> None:
        super().confirm_login_allowed(user)
        if not authenticate_user(user):
            raise ValidationError(_("Only an owner can sign in."))


class SignInView(LoginView):
    """The only view that accepts a password. The admin's own sign-in page requires a session."""

    template_name = "superchat/sign_in.html"
    form_class = SignInForm
    extra_context = {"has_owner": has_owner}

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_valid(form)
        throttle.record_success(self.request, response)
        return response

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        if isinstance(form, SignInForm) and form.retry_after_minutes:
            response.status_code = 429
            response["Retry-After"] = form.retry_after_minutes * 60
        return response


def check_health(request: HttpRequest) -> HttpResponse:
    try:
        counters.read_values()
    except DatabaseError:
        return HttpResponse("unavailable\n", "text/plain", status=503)
    return HttpResponse("ok\n", "text/plain")


def handle_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    if is_api_request(request):
        return build_error_response(reason, 403)
    explanation = _("Go back, reload the page and try again. Superchat needs cookies, at its public address.")
    return render_error_page(403, _("The form was not accepted"), explanation)


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if is_api_request(request):
        return build_error_response(_("There is no such call or file."), 404)
    return render_error_page(404, _("Page not found"), _("There is nothing at this address."))


def handle_server_error(request: HttpRequest) -> HttpResponse:
    status, error_message = 500, _("Superchat met an unexpected error. Its log has more.")
    if (error := sys.exception()) and is_storage_error(error):
        status, error_message = 503, describe_failed_write(error)
    if is_api_request(request):
        return build_error_response(error_message, status)
    return render_error_page(status, _("Server error"), error_message)
