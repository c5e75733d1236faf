import json
import socket
from contextlib import suppress

import pytest
import requests
from django.test import Client
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from chat.api.stream_consumer import CLOSE_UNAUTHENTICATED
from superchat.asgi import websocket_patterns
from superchat.models import ApiToken
from tests.support.installation import read_frames_until
from tests.support.urls import list_paths
from tests.support.waiting import TIMEOUT_SECONDS

PUBLIC_PATHS = {"/healthz", "/sign-in/", "/language/", "/favicon.ico", "/first-run/1/"}


@pytest.mark.parametrize("user_kind", ["nobody", "staff", "wrong token"])
def test_every_non_public_url_requires_the_owner(client, django_user_model, user_kind):
    if user_kind == "staff":
        client.force_login(django_user_model.objects.create_user("sam", is_staff=True))
    headers = {"Authorization": "Bearer sc_wrong"} if user_kind == "wrong token" else {}
    paths = set(list_paths())
    assert {"/", "/super-chat/api/chat", "/admin/chat/agent/add/", *PUBLIC_PATHS} <= paths
    for path in paths - PUBLIC_PATHS:
        for response in (client.get(path, headers=headers), client.post(path, headers=headers)):
            assert response.status_code == 401 or response["Location"].startswith("/sign-in/"), path
            assert_strict_csp(response)


def assert_strict_csp(response):
    """The Content Security Policy allows scripts, resources and framing from the same origin at most."""
    policy = dict(directive.split(" ", 1) for directive in response["Content-Security-Policy"].split("; "))
    assert (policy["default-src"], policy.pop("img-src")) == ("'self'", "'self' data:")
    assert set(policy.values()) == {"'self'", "'none'"}
    assert {"object-src", "base-uri", "form-action", "frame-ancestors"} <= set(policy)


def test_every_authenticated_page_has_the_strict_csp(admin_client):
    for path in list_paths():
        assert_strict_csp(admin_client.get(path))


def test_a_cookie_needs_csrf_and_a_token_does_not(admin_user):
    client = Client(enforce_csrf_checks=True)
    request_options = {
        "path": "/super-chat/api/chat",
        "data": {"text": "hi"},
        "content_type": "application/json",
    }
    token_headers = {"Authorization": f"Bearer {ApiToken.issue('script')}"}
    assert client.post(**request_options, headers=token_headers).json()["message"]["sender"] == "script"
    assert client.get("/admin/", headers=token_headers).status_code == 302
    client.force_login(admin_user)
    response = client.post(**request_options)
    assert (response.status_code, "CSRF" in response.json()["error"]) == (403, True)


def sign_in(installation):
    browser = requests.Session()
    browser.get(f"{installation.url}/sign-in/")
    submit_form(
        browser,
        f"{installation.url}/sign-in/",
        username=installation.username,
        password=installation.password,
    )
    return browser, {"Cookie": f"superchat_session={browser.cookies['superchat_session']}"}


def submit_form(browser, url, **fields):
    browser.post(url, {"csrfmiddlewaretoken": browser.cookies["superchat_csrf"], **fields}).raise_for_status()


def can_open_socket(installation, path, headers):
    """The terminal socket rejects with `CLOSE_UNAUTHENTICATED`. An unknown agent has another close code."""
    headers = dict(headers)
    url = f"ws://{headers.pop('Host', f'127.0.0.1:{installation.port}')}{path}"
    try:
        with (
            socket.create_connection(("127.0.0.1", installation.port)) as tcp_socket,
            connect(url, sock=tcp_socket, additional_headers=headers) as client,
        ):
            with suppress(ConnectionClosed):
                client.send(json.dumps({"type": "hello", "agent": 0, "client": "c", "cwd": "/"}))
            return bool(client.recv(TIMEOUT_SECONDS))
    except InvalidStatus as handshake_error:
        assert handshake_error.response.status_code == 403
        return False
    except ConnectionClosed as close_error:
        return close_error.rcvd.code != CLOSE_UNAUTHENTICATED


def list_accessible_sockets(installation, headers):
    return [
        path
        for path in list_paths(patterns=websocket_patterns)
        if can_open_socket(installation, path, headers)
    ]


def test_a_foreign_host_or_origin_is_rejected_even_when_signed_in(installation):
    _, cookie = sign_in(installation)
    token_headers = {"Authorization": f"Bearer {installation.token}"}
    rebinding_headers = {
        "Host": f"other.example:{installation.port}",
        "Origin": f"http://other.example:{installation.port}",
    }
    chat_url = f"{installation.url}/super-chat/api/chat"
    for credentials in (cookie, token_headers):
        for foreign_headers in (
            rebinding_headers,
            {"Origin": "http://other.example"},
            {"Origin": "http://127.0.0.1:3000"},
        ):
            headers = credentials | foreign_headers
            assert requests.get(chat_url, headers=headers).status_code == 403
            assert requests.post(chat_url, json={"text": "hi"}, headers=headers).status_code == 403
            assert list_accessible_sockets(installation, headers) == []
    for path in list_paths():
        for foreign_headers in (rebinding_headers, {"Origin": "http://127.0.0.1:3000"}):
            assert (
                requests.get(installation.url + path, headers=cookie | foreign_headers).status_code == 403
            ), path
    same_origin_headers = {"Origin": installation.url}
    for headers in (cookie | same_origin_headers, token_headers):
        assert list_accessible_sockets(installation, headers) == ["/super-chat/ws", "/super-chat/attached"]
    for headers in (cookie, same_origin_headers, {}, {"Authorization": "Bearer sc_wrong"}):
        assert list_accessible_sockets(installation, headers) == []
    assert installation.get_messages() == []
    installation.run("shell", "--command", "User.objects.update(is_superuser=False)")
    assert list_accessible_sockets(installation, cookie | same_origin_headers) == []


def test_a_revoked_token_a_sign_out_or_a_new_password_closes_only_its_own_sockets(installation):
    browser, cookie = sign_in(installation)
    url = f"ws://127.0.0.1:{installation.port}/super-chat/ws"
    with (
        connect(url, origin=installation.url, additional_headers=cookie) as cookie_socket,
        installation.socket() as token_socket,
    ):
        submit_form(browser, f"{installation.url}/admin/superchat/apitoken/1/delete/", post="yes")
        with pytest.raises(ConnectionClosed):
            read_frames_until(token_socket, lambda frame: False)
        cookie_socket.send('{"type": "ping"}')
        read_frames_until(cookie_socket, lambda frame: frame["type"] == "pong")
        submit_form(browser, f"{installation.url}/sign-out/")
        with pytest.raises(ConnectionClosed):
            read_frames_until(cookie_socket, lambda frame: False)
    with pytest.raises(InvalidStatus):
        installation.socket().__enter__()

    browser, (_, other_cookie), new_password = (
        sign_in(installation)[0],
        sign_in(installation),
        "difference-engine",
    )
    with connect(url, origin=installation.url, additional_headers=other_cookie) as cookie_socket:
        passwords = {
            "old_password": installation.password,
            "new_password1": new_password,
            "new_password2": new_password,
        }
        submit_form(browser, f"{installation.url}/admin/password_change/", **passwords)
        with pytest.raises(ConnectionClosed):
            read_frames_until(cookie_socket, lambda frame: False)
