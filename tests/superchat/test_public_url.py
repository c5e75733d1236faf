from ipaddress import ip_network

import pytest
from django.core.exceptions import ImproperlyConfigured

from superchat.access.proxy import apply_proxy_headers
from superchat.conf import environment


def test_djangos_deployment_check_is_clean_with_https(empty_installation):
    empty_installation.env["SUPERCHAT_PUBLIC_URL"] = "https://chat.example.org/superchat"
    assert "no issues" in empty_installation.run("check", "--deploy", "--fail-level", "WARNING").stdout


def test_the_public_url_is_normalized(monkeypatch):
    monkeypatch.setenv("SUPERCHAT_PUBLIC_URL", " HTTPS://Chat.Example.org:443/My-Chat/ ")
    assert environment.get_public_url() == "https://chat.example.org/My-Chat"


@pytest.mark.parametrize(
    "host_and_path", ["a:b@example.org", "example.org/a b", "example.org/?a", "example.org//a", "e/.."]
)
def test_an_invalid_public_url_is_rejected(monkeypatch, host_and_path):
    monkeypatch.setenv("SUPERCHAT_PUBLIC_URL", f"https://{host_and_path}")
    with pytest.raises(ImproperlyConfigured, match="SUPERCHAT_PUBLIC_URL"):
        environment.get_public_url()


@pytest.mark.parametrize(
    ("prefix", "path", "expected_path"),
    [
        ("/chat", "/chat", "/"),
        ("/chat", "/chat/admin/", "/admin/"),
        ("/health", "/healthz", "/healthz"),
        ("/super-chat", "/super-chat/api/chat", "/super-chat/api/chat"),
        ("/super-chat", "/super-chat/super-chat/ws", "/super-chat/ws"),
    ],
)
def test_the_path_prefix_is_optional(settings, prefix, path, expected_path):
    settings.PATH_PREFIX = prefix
    assert apply_proxy_headers({"path": path}, {})["path"] == prefix + expected_path


@pytest.mark.parametrize(
    ("peer", "forwarded", "expected_client", "scheme"),
    [
        ("10.0.0.1", "192.0.2.1, 192.0.2.2", "192.0.2.2", "https"),
        ("::ffff:10.0.0.1", "2001:db8::1", "2001:db8::1", "https"),
        ("10.0.0.1", "unknown", "10.0.0.1", "https"),
        ("192.0.2.9", "192.0.2.1", "192.0.2.9", "http"),
    ],
)
def test_forwarded_headers_apply_only_from_a_trusted_proxy(
    settings, peer, forwarded, expected_client, scheme
):
    settings.TRUSTED_PROXIES = [ip_network("10.0.0.0/24")]
    scope = {"type": "http", "scheme": "http", "path": "/", "client": [peer, 1]}
    scope = apply_proxy_headers(scope, {"x-forwarded-for": forwarded, "x-forwarded-proto": "https"})
    assert (scope["client"][0], scope["scheme"]) == (expected_client, scheme)
