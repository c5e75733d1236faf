import json

import pytest

from chat.agents.provider_errors import format_provider_error

NESTED_ERROR = json.dumps({"error": {"code": 429, "message": "No quota."}}, indent=2)


@pytest.mark.parametrize(
    ("error_text", "expected"),
    [
        ('400: {"message":"No such model."}', "400: No such model."),
        ('529 {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}', "529 Overloaded"),
        (json.dumps({"error": {"message": NESTED_ERROR}}), "No quota."),
        ('Failed (401): {"detail":"Log in."} Try again.', "Failed (401): Log in. Try again."),
        ('{"error":"No model is loaded."}', "No model is loaded."),
    ],
)
def test_the_error_message_is_extracted_from_the_providers_json(error_text, expected):
    assert format_provider_error(error_text) == expected


@pytest.mark.parametrize(
    "error_text", ["Connection error.", '500: {"code":7}', '400: {"message":"cut of', "{x}"]
)
def test_an_error_without_a_message_field_is_unchanged(error_text):
    assert format_provider_error(error_text) == error_text
