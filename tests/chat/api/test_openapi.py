import re

from django.test import Client

from tests.support.installation import ROOT

API_PREFIX = "/super-chat/api/"


def test_the_document_requires_authentication(client, db):
    assert client.get(f"{API_PREFIX}openapi.json").status_code == 401


def test_the_document_has_every_documented_call_and_no_broken_reference(get):
    response = get("openapi.json")
    document = response.json()
    calls = {
        f"{method.upper()} {path.removeprefix(API_PREFIX)}"
        for path, item in document["paths"].items()
        for method in item
    }
    manual = "".join((ROOT / "docs" / name).read_text() for name in ("api.md", "channels.md"))
    documented_calls = set(re.findall(r"^\| `((?:GET|POST) [a-z/]+)`", manual, re.MULTILINE))
    assert len(documented_calls) > 25
    assert documented_calls <= calls
    assert (
        set(re.findall(r"#/components/schemas/(\w+)", response.text))
        <= document["components"]["schemas"].keys()
    )


def test_a_post_with_the_cookie_needs_a_csrf_token(admin_user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(admin_user)
    assert (
        client.post(f"{API_PREFIX}topics", {"name": "web"}, content_type="application/json").status_code
        == 403
    )


def test_errors_name_the_field_and_a_wrong_method_is_404(get, post):
    responses = [post("topics"), post("topics", name=1), get("chat", limit="x"), get("approvals")]
    assert [(response.status_code, response.json()["error"]) for response in responses] == [
        (400, "name is required."),
        (400, "name must be a string."),
        (400, "limit must be a whole number."),
        (404, "This call takes POST."),
    ]
