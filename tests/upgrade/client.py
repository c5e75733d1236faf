"""Requests to the documented HTTP API, which every version must support."""

from urllib.parse import urljoin

import requests

from tests.support.waiting import TIMEOUT_SECONDS, wait_until


def find_message(installation, text):
    """Wait for the only message whose text equals `text`."""
    [message] = wait_until(lambda: [entry for entry in installation.get_messages() if entry["text"] == text])
    return message


def request_reply(installation, text, **params):
    return installation.wait_for_reply(installation.send(text, **params))


def download_file(installation, file):
    headers = {"Authorization": f"Bearer {installation.token}"}
    response = requests.get(urljoin(installation.url, file["url"]), headers=headers, timeout=TIMEOUT_SECONDS)
    response.raise_for_status()
    return response.content


def get_channels(installation):
    return {channel["type"]: channel for channel in installation.get("channels")["channels"]}


def wait_until_connected(installation):
    wait_until(
        lambda: [channel["state"] for channel in get_channels(installation).values()] == ["connected"] * 2
    )


def get_ticket(installation, number):
    return installation.get("tickets/detail", number=number)["ticket"]


def merge_ticket(installation, number):
    installation.post("tickets/merge", number=number)
    wait_until(lambda: not get_ticket(installation, number)["order"])
    ticket = get_ticket(installation, number)
    assert ticket["state"] == "merged", ticket["note"]


def sign_in(installation):
    """Submit the sign-in form, and return the browser's cookies."""
    with requests.Session() as browser:
        url = f"{installation.url}/sign-in/"
        browser.get(url, timeout=TIMEOUT_SECONDS)
        form = {"username": installation.username, "password": installation.password}
        form["csrfmiddlewaretoken"] = browser.cookies["superchat_csrf"]
        browser.post(url, form, timeout=TIMEOUT_SECONDS)
        return browser.cookies.get_dict()


def is_signed_in(installation, cookies):
    return requests.get(
        f"{installation.url}/super-chat/api/health", cookies=cookies, timeout=TIMEOUT_SECONDS
    ).ok
