import re
import socket
import stat

import pytest
import requests

from tests.support.waiting import reserve_port


def find_setup_links(installation):
    return re.findall(r"one-time link.* (http\S+)", installation.log)


def create_owner(setup_url, username):
    browser = requests.Session()
    browser.get(setup_url)
    token = browser.cookies["superchat_csrf"]
    password_fields = {"password1": "analytical-engine", "password2": "analytical-engine"}
    return browser.post(
        setup_url, {"csrfmiddlewaretoken": token, "username": username, **password_fields}
    ).url


def test_the_first_run_link_is_printed_at_every_start_until_it_is_used(empty_installation):
    installation = empty_installation.start()
    assert stat.S_IMODE(installation.home.stat().st_mode) == 0o700
    assert "no owner yet" in requests.get(f"{installation.url}/first-run/a-guess/").text
    assert installation.stop() == 0
    installation.start()
    first_link, second_link = find_setup_links(installation)
    assert create_owner(second_link, "ada") == f"{installation.url}/set-up-agent/"
    assert create_owner(first_link, "eve").startswith(f"{installation.url}/sign-in/")
    installation.stop()
    installation.start()
    assert len(find_setup_links(installation)) == 2


def test_a_port_in_use_exits_with_a_one_line_error(stopped_installation):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        for command in (["serve", "--port", port], ["runserver", port]):
            result = stopped_installation.run(*command, check=False)
            assert result.returncode == 1
            [line] = result.stderr.splitlines()
            assert f"Cannot listen on 127.0.0.1:{port}: Address already in use" in line


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SUPERCHAT_PUBLIC_URL", "chat.example.org"),
        ("SUPERCHAT_PUBLIC_URL", "https://chat.example.org:http"),
        ("SUPERCHAT_DISCORD_API_URL", "ftp://127.0.0.1"),
        ("SUPERCHAT_DATABASE_URL", "nonsense"),
        ("SUPERCHAT_DATABASE_URL", "sqlite:////no/such/folder/db"),
        ("SUPERCHAT_DATABASE_URL", "postgresql://chat:pass/word@127.0.0.1:9/chat"),
        ("SUPERCHAT_REDIS_URL", "127.0.0.1:9"),
        ("SUPERCHAT_STORAGE", "/no/such/folder"),
        ("SUPERCHAT_STORAGE", "{nonsense"),
        ("SUPERCHAT_SECRET_KEY", "short"),
        ("SUPERCHAT_HOME", "/dev/null/home"),
    ],
)
def test_an_invalid_setting_exits_with_a_one_line_error_that_names_it(empty_installation, name, value):
    empty_installation.env[name] = value
    result = empty_installation.run("serve", "--port", 0, check=False)
    [line] = result.stderr.splitlines()
    assert (result.returncode, line.startswith(name)) == (1, True)


def test_the_env_file_is_read_from_the_home_and_not_the_working_directory(stopped_installation):
    installation = stopped_installation
    (installation.directory / ".env").write_text("SUPERCHAT_DATABASE_URL=nonsense\n")
    (installation.home / ".env").write_bytes(
        b'\xef\xbb\xbfSUPERCHAT_PUBLIC_URL = "https://chat.example.org/" # ours\r\n'
    )
    installation.start()
    assert "running at https://chat.example.org/" in installation.log
    headers = {"Host": "chat.example.org", "Origin": "https://chat.example.org"}
    assert requests.get(f"{installation.url}/healthz", headers=headers).text == "ok\n"


def test_runserver_serves_the_panel_and_dispatches(installation):
    installation.stop()
    installation.port = reserve_port()
    installation.server = installation.spawn("runserver", "--noreload", installation.port)
    installation.wait_until_ready()
    assert installation.wait_for_reply(installation.send("hello"))["text"] == "echo: hello"
    assert requests.get(f"{installation.url}/static/admin/css/base.css").ok


def test_a_token_from_an_empty_home_works(empty_installation):
    empty_installation.token = empty_installation.run("api_token", "script").stdout.splitlines()[-1]
    empty_installation.start()
    assert empty_installation.get("health") == {"ok": True, "messages": 0, "topics": 0}
