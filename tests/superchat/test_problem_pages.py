from django.db import OperationalError
from django.test import Client


def test_error_pages_link_to_the_panel_and_hide_exception_details(admin_user, monkeypatch):
    errors = [OperationalError("private detail"), KeyError("private detail")]

    def raise_error(*arguments):
        raise errors.pop()

    client = Client(enforce_csrf_checks=True, raise_request_exception=False)
    client.force_login(admin_user)
    pages = {404: client.get("/nowhere"), 403: client.post("/sign-out/")}
    monkeypatch.setattr("superchat.access.middleware.authenticate_user", raise_error)
    pages |= {500: client.get("/"), 503: client.get("/")}
    for status, page in pages.items():
        assert page.status_code == status
        assert 'href="/">Back to the panel' in page.text
        assert "private detail" not in page.text
    assert "database is unavailable" in pages[503].text
