"""Behind the nginx configuration of docs/deployment.md, at the root and under a path."""

import json
import re
import socket

import pytest
import requests
from websockets.sync.client import connect

from superchat.access.throttle import MAX_ATTEMPTS
from tests.fakes.model import FakeModel
from tests.support.installation import Installation, build_model_entry, read_frames_until
from tests.support.real_nginx import run_behind_nginx
from tests.support.waiting import TIMEOUT_SECONDS

pytestmark = pytest.mark.nginx

TOKEN_HEADERS = {"Authorization": f"Bearer {Installation.token}"}


@pytest.fixture(scope="module", params=["", "/tools/superchat"])
def site(request, prepared_home, tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("proxied"), copy_of=prepared_home)
    installation.env["PI_CODING_AGENT_DIR"] = str(installation.directory / "pi")
    try:
        with FakeModel() as model:
            installation.configure(agents=[build_model_entry(model)])
            with run_behind_nginx(installation, request.param) as nginx:
                yield nginx, installation
    finally:
        installation.close()


def submit_form(client, nginx, url, headers=None, **fields):
    token = re.search(r'name="csrfmiddlewaretoken" value="(.*?)"', client.get(url).text)[1]
    headers = {"Origin": nginx.origin, **(headers or {})}
    return client.post(url, {"csrfmiddlewaretoken": token, **fields}, headers=headers)


def sign_in(client, nginx, password=Installation.password, headers=None):
    return submit_form(client, nginx, f"{nginx.url}/sign-in/", headers, username="ada", password=password)


def test_pages_links_and_cookies_use_the_public_url(site):
    nginx, _ = site
    owner = nginx.create_client()
    response = owner.get(f"http://127.0.0.1:{nginx.plain_port}{nginx.prefix}/admin/")
    assert response.url == f"{nginx.url}/sign-in/?next={nginx.prefix}/admin/"
    assert response.headers["Strict-Transport-Security"] == "max-age=2592000"
    assert sign_in(owner, nginx).url == f"{nginx.url}/"
    assert {(cookie.path, cookie.secure) for cookie in owner.cookies} == {(f"{nginx.prefix}/", True)}
    assert owner.get(f"{nginx.url}/admin").url == f"{nginx.url}/admin/"
    assert owner.get(f"{nginx.url}/favicon.ico").url == f"{nginx.url}/static/chat/icon.svg"

    pages = [
        owner.get(nginx.url + path).text for path in ("", "/admin/", "/admin/chat/agent/add/", "/admin/no/")
    ]
    links = set(re.findall(r'(?:href|src)="(/[^"]*)"', "".join(pages)))
    assert {f"{nginx.prefix}/static/admin/css/base.css", f"{nginx.prefix}/translations.js"} <= links
    for link in links:
        assert link.startswith(f"{nginx.prefix}/") and owner.get(nginx.origin + link).ok, link


def test_a_cookie_works_only_with_csrf_and_from_the_public_origin(site):
    nginx, _ = site
    sign_in(owner := nginx.create_client(), nginx)
    csrf_headers = {"X-CSRFToken": owner.cookies["superchat_csrf"]}

    def get_post_status(origin, **headers):
        url = f"{nginx.url}/super-chat/api/chat"
        return owner.post(url, json={"text": "hi"}, headers={"Origin": origin, **headers}).status_code

    assert get_post_status(nginx.origin, **csrf_headers) == 200
    assert get_post_status(nginx.origin) == 403
    assert get_post_status(nginx.origin.replace("https", "http"), **csrf_headers) == 403


def test_a_large_file_uploads_and_its_url_arrives_over_the_socket(site):
    nginx, installation = site
    data = bytes(range(256)) * 4096 * 25
    socket_url = nginx.url.replace("https", "wss") + "/super-chat/ws"
    with connect(socket_url, ssl=nginx.tls, additional_headers=TOKEN_HEADERS) as stream:
        form = {"data": {"json": '{"text": "a dump"}'}, "files": {"files": ("dump.bin", data)}}
        response_body = (
            nginx.create_client()
            .post(f"{nginx.url}/super-chat/api/chat", headers=TOKEN_HEADERS, **form)
            .json()
        )
        frame = read_frames_until(stream, lambda frame: frame.get("message", {}).get("files"))[-1]
    file_url = frame["message"]["files"][0]["url"]
    assert file_url == response_body["message"]["files"][0]["url"]
    assert nginx.create_client().get(nginx.origin + file_url, headers=TOKEN_HEADERS).content == data
    assert requests.get(installation.url + file_url, headers=TOKEN_HEADERS).content == data
    assert nginx.create_client().get(nginx.origin + file_url).status_code == 401


def test_an_unauthenticated_upload_is_rejected_before_its_body_arrives(site):
    nginx, _ = site
    head = (
        f"POST {nginx.prefix}/sign-in/ HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {200 * 2**20}\r\n\r\n"
    )
    tcp_socket = socket.create_connection(("127.0.0.1", nginx.port), TIMEOUT_SECONDS)
    with nginx.tls.wrap_socket(tcp_socket, server_hostname="127.0.0.1") as connection:
        connection.sendall(head.encode() + b"x" * 1000)
        assert connection.recv(1000).startswith(b"HTTP/1.1 401")


def test_an_attached_pi_connects_to_the_public_url(site):
    nginx, installation = site
    installation.run("attach_pi")
    extension_config = json.loads((installation.directory / "pi" / "superchat.json").read_text())
    assert extension_config["url"] == nginx.url.replace("https", "wss") + "/super-chat/attached"
    headers = {"Authorization": f"Bearer {extension_config['token']}"}
    with connect(extension_config["url"], ssl=nginx.tls, additional_headers=headers) as pi:
        pi.send(
            json.dumps(
                {
                    "type": "hello",
                    "agent": extension_config["agent"],
                    "client": "c",
                    "cwd": str(nginx.directory),
                }
            )
        )
        assert json.loads(pi.recv(TIMEOUT_SECONDS)) == {"type": "serving"}


def test_sign_in_throttling_ignores_a_forged_forwarded_address(site):
    nginx, _ = site
    client = nginx.create_client("127.0.0.2")
    forged_headers = [{"X-Forwarded-For": f"192.0.2.{index}"} for index in range(MAX_ATTEMPTS + 1)]
    statuses = [sign_in(client, nginx, "guess", headers).status_code for headers in forged_headers]
    assert statuses == [200] * MAX_ATTEMPTS + [429]
    assert sign_in(nginx.create_client("127.0.0.3"), nginx).url == f"{nginx.url}/"


def test_loopback_still_serves_health_the_api_and_the_socket(site):
    _, installation = site
    assert requests.get(f"{installation.url}/healthz", allow_redirects=False).text == "ok\n"
    with installation.socket() as stream:
        message_id = installation.send("direct")
        read_frames_until(stream, lambda frame: frame.get("message", {}).get("replyTo") == message_id)
    assert installation.wait_for_reply(message_id)["text"] == "echo: direct"
