"""Fuzzes URLs, forms and API input. No request may cause a server error."""

import json
from urllib.parse import quote

import pytest
from django.contrib import admin
from django.urls import reverse
from hypothesis import given
from hypothesis import strategies as st

from bridges.configuration.importer import import_channel
from chat.models import Agent
from superchat.access.identity import authenticate_headers
from tests.fuzz.inputs import EDGE_CASE_TEXTS, fuzz_settings, mutate_document
from tests.support.stream import send_message
from tests.support.urls import list_paths

INVALID_TEXT_ERROR = "NUL character or broken Unicode"
# Tagging waits for the dispatch service, which does not run here.
API_PATHS = [path for path in list_paths() if "/api/" in path and not path.endswith("/chat/tag")]
MULTIPART_BODY = '--edge\r\nContent-Disposition: form-data; name="name"\r\n\r\n+2AA-\r\n--edge--\r\n'
VALID_FIELDS = {
    "text": "hi",
    "tags": ["web"],
    "id": "m",
    "replyTo": "m",
    "name": "ui",
    "q": "hi",
    "answer": "deny",
}
OPTIONAL_FIELDS = (
    "topic",
    "into",
    "ticket",
    "number",
    "before",
    "after",
    "from",
    "limit",
    "place",
    "clientId",
)
OPTIONAL_FIELDS += ("agent", "model", "effort", "transport", "pin")
ENCODED_TEXTS = [quote(text, safe="", errors="surrogatepass") for text in EDGE_CASE_TEXTS if text]
ADMIN_QUERIES = ("q", "p", "o", "id__exact", "_to_field", "_changelist_filters", "place__id__exact")


@pytest.fixture
def sample_rows(db):
    Agent.objects.create(name="m", type="model", base_url="http://127.0.0.1:9/v1", model="m")
    import_channel({"id": "d", "type": "discord", "channel": "5", "botToken": "t", "ownerUserId": "7"})
    send_message("start a new worker to say hi", client_id="m", tags=["web"])


def test_every_url_and_form_rejects_a_nul_or_a_lone_surrogate(admin_client, isolate_example):
    # UTF-8 cannot encode a lone surrogate, but a request may declare another charset.
    utf7_content_type = "multipart/form-data; boundary=edge; charset=utf-7"
    with isolate_example():
        responses = [admin_client.get(path) for path in list_paths("a%00b") if "%00" in path]
        for path in list_paths():
            responses += [
                admin_client.get(path, {"q": ["\0", "a"]}),
                admin_client.post(path, {"_selected_action": "\0"}),
                admin_client.generic("POST", path, MULTIPART_BODY, utf7_content_type),
            ]
    assert {(response.status_code, INVALID_TEXT_ERROR in response.text) for response in responses} == {
        (400, True)
    }


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("multipart/form-data", "no boundary"),
        ("multipart/form-data; boundary=edge; charset=hex", MULTIPART_BODY),
        ("application/x-www-form-urlencoded", "a=1&" * 2_000),
    ],
    ids=["boundary", "charset", "fields"],
)
def test_a_malformed_form_returns_400(client, content_type, body):
    response = client.generic("POST", "/sign-in/", body, content_type)
    assert (response.status_code, "malformed" in response.text) == (400, True)


def test_a_nul_in_a_cookie_reaches_no_query(client, isolate_example):
    cookie = {"cookie": r'superchat_session="made-up-\000-key"'}
    with isolate_example():
        assert authenticate_headers(cookie) is None
        assert client.get("/", headers=cookie).status_code == 400


@pytest.mark.parametrize("encoded_value", ["%ED%A0%80", "9" * 30, "-1"])
def test_an_invalid_path_segment_causes_no_server_error(admin_client, isolate_example, encoded_value):
    with isolate_example():
        for path in set(list_paths(encoded_value)) - set(list_paths()):
            assert admin_client.post(path).status_code in (200, 302, 403, 404), path


@fuzz_settings
@given(st.sampled_from(OPTIONAL_FIELDS), st.data())
def test_any_api_input_returns_json(admin_client, sample_rows, isolate_example, optional_field, data):
    body = data.draw(
        mutate_document(VALID_FIELDS, VALID_FIELDS | {optional_field: 1}, {"id": "m", optional_field: 1})
    )
    query = {name: quote(str(value), errors="replace") for name, value in body.items()}
    for path in data.draw(st.lists(st.sampled_from(API_PATHS), min_size=3, max_size=3)):
        with isolate_example():
            for response in (
                admin_client.get(path, QUERY_STRING="&".join(map("=".join, query.items()))),
                admin_client.post(path, json.dumps(body), "application/json"),
            ):
                assert response.status_code in (200, 400, 404)
                assert ("error" in response.json()) == (response.status_code != 200)


@fuzz_settings
@given(st.data(), st.sampled_from(ADMIN_QUERIES), st.sampled_from(ENCODED_TEXTS))
def test_any_admin_changelist_query_causes_no_server_error(
    admin_client, sample_rows, isolate_example, data, name, encoded_value
):
    model_names = sorted(
        f"{model._meta.app_label}_{model._meta.model_name}" for model in admin.site._registry
    )
    changelist_url = reverse(f"admin:{data.draw(st.sampled_from(model_names))}_changelist")
    with isolate_example():
        assert admin_client.get(f"{changelist_url}?{name}={encoded_value}").status_code in (200, 302, 400)
