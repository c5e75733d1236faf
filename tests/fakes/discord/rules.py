"""Discord's request validation and error responses."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from aiohttp import web

SCHEMA_FILE = Path(__file__).resolve().parents[4] / "shared/protocols/discord-openapi.json"
MAX_FILE_BYTES = 10 * 2**20


def build_json_response(body, status=200, headers=None):
    # Omit the charset, like Discord: discord.py parses JSON only for this exact Content-Type.
    headers = {"Content-Type": "application/json", **(headers or {})}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class DiscordApiError(Exception):
    def __init__(self, status, code, message):
        super().__init__(message)
        self.status, self.code = status, code

    def build_response(self):
        return build_json_response({"code": self.code, "message": str(self)}, self.status)


class ProtocolViolationError(DiscordApiError):
    """An error that only an incorrect client causes. It is recorded in the server's `violations`."""

    def __init__(self, message, status=400, code=50035):
        super().__init__(status, code, message)


def require(condition, message, **error_fields):
    if not condition:
        raise ProtocolViolationError(message, **error_fields)


def check_message(body, files=(), is_edit=False):
    content = body.get("content") or ""
    require(len(content) <= 2000, "Content must be 2000 or fewer in length.")
    has_content = content.strip() or files or body.get("embeds") or body.get("components")
    require(has_content or (is_edit and "content" not in body), "Cannot send an empty message", code=50006)
    nonce = body.get("nonce")
    require(isinstance(nonce, int) or len(nonce or "") <= 25, "Nonce must be 25 or fewer in length.")
    require(len(files) <= 10, "Too many files.")
    if any(len(data) > MAX_FILE_BYTES for _, data in files):
        raise DiscordApiError(413, 40005, "Request entity too large")
    if not is_edit or "content" in body:
        _check_mentions(body.get("allowed_mentions"))
    _check_buttons(body.get("components") or [])


def _check_mentions(allowed_mentions):
    require(allowed_mentions is not None, "Without allowed_mentions, every mention in the text would ping.")
    for mention_type in ("users", "roles"):
        require(
            not (mention_type in allowed_mentions.get("parse", []) and allowed_mentions.get(mention_type)),
            f"parse conflicts with {mention_type}.",
        )
        require(len(allowed_mentions.get(mention_type, [])) <= 100, f"Too many {mention_type}.")


def _check_buttons(rows):
    require(len(rows) <= 5 and all(len(row["components"]) <= 5 for row in rows), "Too many components.")
    buttons = [button for row in rows for button in row["components"]]
    require(len({button["custom_id"] for button in buttons}) == len(buttons), "Duplicate custom_id.")
    for button in buttons:
        require(0 < len(button["custom_id"]) <= 100 and len(button["label"]) <= 80, "Invalid button.")


def check_schema(method, route, query, body):
    """Validate a request against Discord's OpenAPI document, if `SCHEMA_FILE` and jsonschema are present."""
    operation = _load_openapi_document().get("paths", {}).get(route, {}).get(method.lower())
    if not operation:
        return
    unknown_parameters = set(query) - {parameter["name"] for parameter in operation.get("parameters", [])}
    require(not unknown_parameters, f"Unknown query parameters: {unknown_parameters}")
    if "requestBody" in operation:
        error = next(_get_validator(method.lower(), route).iter_errors(body), None)
        require(error is None, f"Schema violation: {error and error.message}")


@cache
def _load_openapi_document():
    return json.loads(SCHEMA_FILE.read_text()) if SCHEMA_FILE.exists() and find_spec("jsonschema") else {}


@cache
def _get_validator(method, route):
    from jsonschema import Draft202012Validator

    schema = _load_openapi_document()["paths"][route][method]["requestBody"]["content"]["application/json"][
        "schema"
    ]
    return Draft202012Validator({**schema, "components": _load_openapi_document()["components"]})
