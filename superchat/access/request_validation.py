"""Detecting a malformed request before it reaches a view or the database."""

from itertools import chain

from django.conf import settings
from django.core.exceptions import BadRequest, RequestDataTooBig, SuspiciousOperation, TooManyFilesSent
from django.http import HttpRequest, QueryDict
from django.http.multipartparser import MultiPartParserError
from django.utils.translation import gettext as _

from chat.utils import limits
from chat.utils.errors import MALFORMED_DATA_ERRORS
from chat.utils.text import sanitize_text


def get_request_error(request: HttpRequest, include_form: bool) -> str:
    try:
        fields = chain(request.GET.lists(), (request.POST if include_form else QueryDict()).lists())
    except RequestDataTooBig:
        return limits.describe_message_limit()
    except TooManyFilesSent:
        return limits.describe_file_count_limit()
    except (SuspiciousOperation, BadRequest, MultiPartParserError, *MALFORMED_DATA_ERRORS):
        return _("The request is malformed.")
    texts = [request.path, request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")]
    texts += [text for name, values in fields for text in (name, *values)]
    if any(sanitize_text(text) != text for text in texts):
        return _("The request holds a NUL character or broken Unicode.")
    return ""
