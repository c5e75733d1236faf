import socket

import requests

from superchat.server.request_body import MAX_ANONYMOUS_BODY_BYTES, MAX_BODY_BYTES
from tests.superchat.access.test_access import sign_in
from tests.support.waiting import TIMEOUT_SECONDS


def send_incomplete_request(installation, *headers, body=b""):
    head = "\r\n".join(["POST /super-chat/api/chat HTTP/1.1", "Host: 127.0.0.1", *headers, "", ""])
    with socket.create_connection(("127.0.0.1", installation.port), TIMEOUT_SECONDS) as connection:
        connection.sendall(head.encode() + body)
        return connection.recv(1000).decode()


def test_a_large_body_is_rejected_before_it_is_read_unless_the_owner_sends_it(installation):
    token_header, large_size = f"Authorization: Bearer {installation.token}", MAX_ANONYMOUS_BODY_BYTES + 1
    response_text = send_incomplete_request(
        installation, token_header, f"Content-Length: {MAX_BODY_BYTES + 1}", "Expect: 100-continue"
    )
    assert response_text.startswith("HTTP/1.1 413")
    assert '{"error": "A request can have at most 254 MiB. ' in response_text
    for header in ("Accept: */*", "Authorization: Bearer sc_wrong", "Cookie: superchat_session=made-up-key"):
        assert send_incomplete_request(installation, header, f"Content-Length: {large_size}").startswith(
            "HTTP/1.1 401"
        )
    chunk = b"%x\r\n%s\r\n" % (large_size, b"x" * large_size)
    assert send_incomplete_request(installation, "Transfer-Encoding: chunked", body=chunk).startswith(
        "HTTP/1.1 401"
    )

    url, browser = f"{installation.url}/super-chat/api/chat", sign_in(installation)[0]
    csrf_headers = {"X-CSRFToken": browser.cookies["superchat_csrf"]}
    for size in (large_size, 5 * 2**20):  # One body arrives during authentication, the other waits for it.
        form = {"data": {"json": '{"text": "a dump"}'}, "files": {"files": ("dump.bin", b"\0" * size)}}
        assert requests.post(url, **form).status_code == 401
        assert browser.post(url, headers=csrf_headers, **form).json()["message"]["files"][0]["size"] == size
    assert len([message for message in installation.get_messages() if message.get("files")]) == 2


def test_a_content_type_that_cannot_be_parsed_is_a_bad_request(installation):
    headers = {"Content-Type": "text/plain; name*=no-such-charset''%41"}
    assert requests.post(f"{installation.url}/sign-in/", headers=headers).status_code == 400
