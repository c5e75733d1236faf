from collections import OrderedDict

import pytest
from django.test import Client

from superchat.access import throttle

ATTACKER_ADDRESS = "192.0.2.1"


@pytest.fixture(autouse=True)
def reset_throttle(admin_user, monkeypatch):
    monkeypatch.setattr(throttle, "_windows", OrderedDict())
    monkeypatch.setattr(throttle, "monotonic", lambda: 0)


def attempt_sign_in(address, password="password", client=None, path="/sign-in/"):
    return (client or Client()).post(path, {"username": "admin", "password": password}, REMOTE_ADDR=address)


def exhaust_attempts(address):
    assert {attempt_sign_in(address, "guess").status_code for _ in range(throttle.MAX_ATTEMPTS)} == {200}


def test_a_throttled_address_is_rejected_even_with_the_correct_password(monkeypatch):
    exhaust_attempts(ATTACKER_ADDRESS)
    monkeypatch.setattr(throttle, "monotonic", lambda: throttle.WINDOW_SECONDS - 1)
    response = attempt_sign_in(ATTACKER_ADDRESS)
    assert (response.status_code, response["Retry-After"]) == (429, "60")
    assert "Try again in 1 min." in response.text
    assert "superchat_session" not in response.cookies
    monkeypatch.setattr(throttle, "monotonic", lambda: throttle.WINDOW_SECONDS)
    assert attempt_sign_in(ATTACKER_ADDRESS).status_code == 302


def test_throttling_does_not_lock_out_a_known_browser_on_the_same_address():
    attempt_sign_in(ATTACKER_ADDRESS, client=(owner_client := Client()))
    known_browser_cookie = owner_client.cookies[throttle.KNOWN_BROWSER_COOKIE].value
    exhaust_attempts(ATTACKER_ADDRESS)
    assert attempt_sign_in("192.0.2.2").status_code == 302
    for cookie, status in ((known_browser_cookie, 302), (f"x{known_browser_cookie}", 429)):
        (browser := Client()).cookies[throttle.KNOWN_BROWSER_COOKIE] = cookie
        assert attempt_sign_in(ATTACKER_ADDRESS, client=browser).status_code == status


def test_successful_sign_ins_are_not_throttled():
    assert {attempt_sign_in(ATTACKER_ADDRESS).status_code for _ in range(throttle.MAX_ATTEMPTS + 1)} == {302}


def test_an_ipv6_network_is_throttled_as_one_address():
    exhaust_attempts("2001:db8::1")
    assert [attempt_sign_in(address).status_code for address in ("2001:db8::2", "2001:db8:0:1::1")] == [
        429,
        302,
    ]


def test_the_admin_login_url_does_not_bypass_the_throttle():
    response = attempt_sign_in(ATTACKER_ADDRESS, path="/admin/login/")
    assert response["Location"].startswith("/sign-in/")
    assert "superchat_session" not in response.cookies
