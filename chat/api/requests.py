"""The field types and error messages that all request schemas share."""

import json
from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar

from django.http import HttpRequest
from django.utils.translation import gettext as _
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from chat.stream.authors import Author
from chat.utils.errors import InvalidRequestError
from chat.utils.text import sanitize_text

MAX_NUMBER = 10**15 - 1


class SignedInRequest(HttpRequest):
    author: Author  # Set by the sign-in middleware.


def _sanitize_string(value: object) -> object:
    return sanitize_text(value) if isinstance(value, str) else value


def _parse_digits(value: object) -> object:
    is_digits = isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 20
    return int(str(value)) if is_digits else value


def _parse_flag(value: object) -> object:
    return {"1": True, "true": True, "0": False, "false": False, "": False}.get(str(value).lower(), value)


# For a parameter that also occurs in query strings, which have no booleans.
Flag = Annotated[bool, Field(strict=True), BeforeValidator(_parse_flag)]
Text = Annotated[str, Field(strict=True), BeforeValidator(_sanitize_string)]
Number = Annotated[int, Field(strict=True, ge=0, le=MAX_NUMBER), BeforeValidator(_parse_digits)]


class RequestSchema(BaseModel):
    """Fields are camelCase on the wire. A null optional field takes its default, as does an empty number."""

    model_config = ConfigDict(alias_generator=to_camel)
    nullable_fields: ClassVar[Collection[str]] = ()  # For these fields, null differs from omission.

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_values(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        blank_values = {
            field.alias: (None,) if field.annotation is bool else (None, "")
            for field in cls.model_fields.values()
            if not (field.is_required() or field.alias in cls.nullable_fields)
        }
        return {name: value for name, value in values.items() if value not in blank_values.get(name, ())}


def parse_json_object(body: str | bytes) -> dict[str, Any]:
    try:
        values = json.loads(body or "{}")
    except ValueError, RecursionError:
        values = None
    if not isinstance(values, dict):
        raise InvalidRequestError(_("Send a JSON object."))
    return values


def validate_request[Schema: RequestSchema](schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Validate input that django-ninja does not parse: a socket frame, or the `json` field of an upload."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise InvalidRequestError(format_validation_error(error.errors()[0])) from None


def format_validation_error(error: Mapping[str, Any]) -> str:
    """Describe one pydantic error in the active language. Its `loc` starts at the request's own fields."""
    if not error["loc"]:
        return _("Send a JSON object.")
    name = ".".join(map(str, error["loc"]))
    match error["type"].partition("_")[0]:
        case "missing":
            return _("%s is required.") % name
        case "string":
            return _("%s must be a string.") % name
        case "int" | "greater" | "less":
            return _("%s must be a whole number.") % name
        case "bool":
            return _("%s must be true or false.") % name
        case "list":
            return _("%s must be a list.") % name
        case "literal":
            choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "")
            return _("%(name)s must be one of: %(choices)s.") % {"name": name, "choices": choices}
    return _("%s has the wrong type.") % name
