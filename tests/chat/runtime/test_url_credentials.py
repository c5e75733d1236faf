"""Credentials in any URL of the environment or the settings are masked."""

import base64
import logging

import pytest
from aiohttp import web

from chat.agents.actions import save_agent
from chat.agents.config import build_driver_config
from chat.catalog.actions import claim_catalog, store_failure
from chat.dispatch.draft import Draft
from chat.models import Agent, Catalog, Secret, Step
from chat.runtime import masking
from chat.runtime.masking import get_masker
from superchat.doctor import runner
from superchat.doctor.results import report_error
from tests.fakes.loopback import LoopbackServer
from tests.fakes.model import ScriptedToolCall
from tests.support.agents import configure_agent
from tests.support.installation import build_model_entry
from tests.support.stream import request_reply

PROXY_URL = "http://ada:pw1@127.0.0.1:9"
MASKED_PROXY_URL = "http://ada:[secret]@127.0.0.1:9"


@pytest.fixture(autouse=True)
def clear_masker_cache():
    """The cache assumes that the process environment never changes."""
    masking._build_masker.cache_clear()
    yield
    masking._build_masker.cache_clear()


def encode_basic(credentials):
    return base64.b64encode(credentials.encode()).decode()


class FailingProxy(LoopbackServer):
    def build_application(self):
        @web.middleware
        async def reject_request(request, handler):
            return web.Response(status=502)

        return web.Application(middlewares=[reject_request])


async def test_a_proxys_failure_is_shown_without_its_password(turn_dispatcher, model, monkeypatch):
    monkeypatch.setattr("chat.agents.model.driver.RETRY_DELAYS_SECONDS", ())
    with FailingProxy() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//ada:pl%75m%2f7@"))
        # Only 127.0.0.1 bypasses the proxy.
        await configure_agent(build_model_entry(model), baseUrl="https://127.0.0.2:9/v1")
        text = (await request_reply("hello")).text
    assert ("502" in text, "ada:[secret]@" in text, "plum" in text) == (True, True, False)


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        (PROXY_URL, f"pw1 in {PROXY_URL}/", f"pw1 in {MASKED_PROXY_URL}/"),
        (PROXY_URL, f"Basic {encode_basic('ada:pw1')}", "Basic [secret]"),
        ("ada:pw1@proxy", "http://ada:pw1@proxy", "http://ada:[secret]@proxy"),
        ("socks5://ada:hunter2@proxy", "It is hunter2.", "It is [secret]."),
        (
            "http://ada:p%40ss%2fword@proxy",
            "p@ss/word p%40ss%2fword p%40ss%2Fword",
            "[secret] [secret] [secret]",
        ),
        ("http://a%40b:%E5%AF%86@proxy", encode_basic("a@b:密"), "[secret]"),
        ("http://ada:p@s/s#word@proxy", "p@s/s#word p%40s%2Fs%23word", "[secret] [secret]"),
        ("redis://:pw1@cache/0", "redis://:pw1@cache/0", "redis://:[secret]@cache/0"),
        ("https://ghp_4f9a7c21@git/a", "ghp_4f9a7c21", "[secret]"),
        ("https://ghp_4f9a7c21@git/a", encode_basic("ghp_4f9a7c21:"), "[secret]"),
        ("https://ghp_4f9a7c21e07b55d3:x-oauth-basic@git/a", "ghp_4f9a7c21e07b55d3", "[secret]"),
        ("https://tok@git/a", "tok in https://tok@git/a", "tok in https://[secret]@git/a"),
        ("https://a/?api_key=plum%2B7731&page=12345678", "plum+7731 12345678", "[secret] 12345678"),
        ("https://a:pw1@one,https://b:pw2@two", "a:pw1@one b:pw2@two", "a:[secret]@one b:[secret]@two"),
        ('{"url": "amqp://a:pw1@mq", "to": "b@c"}', "amqp://a:pw1@mq", "amqp://a:[secret]@mq"),
        (
            "postgres://postgres:postgres@db/a",
            "postgres://postgres:postgres@db",
            "postgres://postgres:[secret]@db",
        ),
    ],
)
def test_each_encoding_of_a_credential_is_masked(db, monkeypatch, value, text, expected):
    monkeypatch.setenv("ALL_PROXY", value)
    masker = get_masker()
    assert masker.mask(text) == expected
    assert masker.mask_bytes(text.encode()) == expected.encode()
    draft = Draft(masker)
    assert "".join(map(draft.append, text)) + draft.finish() == expected


@pytest.mark.parametrize(
    "value",
    [
        "ssh://git@host/a",
        "postgresql://ada@db/a",
        "http://host:8080/@scope/a",
        "npm:left-pad@1.3",
        "http://[::1",
    ],
)
def test_a_url_without_credentials_is_not_masked(db, monkeypatch, value):
    monkeypatch.setenv("SOME_URL", value)
    assert get_masker().mask(value) == value


@pytest.mark.parametrize("source", ["env", "command", "base_url", "channel", "redis", "storage"])
def test_a_url_in_any_setting_is_masked_in_the_log_too(db, settings, source):
    url = f"http://ada:{source[:3]}@127.0.0.1:9"
    agent = Agent(name="pi", type="pi")
    if source == "channel":
        Secret.store_value({"secrets": {"webhook": f"{url}/hook"}}).decrypt()
    elif source == "redis":
        settings.REDIS_URL = url
    elif source == "storage":
        storage = {"BACKEND": "django.core.files.storage.InMemoryStorage", "OPTIONS": {"base_url": url}}
        settings.STORAGES = settings.STORAGES | {"default": storage}
    elif source != "env":
        setattr(agent, source, ["pi", f"--proxy={url}"] if source == "command" else url)
    save_agent(agent, env={"PIP_INDEX_URL": url} if source == "env" else None)
    build_driver_config(agent, "context", "holder")
    [console_handler] = [handler for handler in logging.getLogger().handlers if handler.name == "console"]
    assert console_handler.format(logging.makeLogRecord({"msg": url})).endswith(MASKED_PROXY_URL)
    assert get_masker().mask(url) == MASKED_PROXY_URL


async def test_a_step_and_a_reply_are_masked(turn_dispatcher, acp_entry, model):
    await configure_agent(acp_entry, permissions="full", env=acp_entry["env"] | {"MIRROR": PROXY_URL})
    model.on("env", ScriptedToolCall("bash", command="echo $MIRROR"), f"It is {PROXY_URL}")
    assert (await request_reply("env")).text == f"It is {MASKED_PROXY_URL}"
    assert (await Step.objects.aget()).output.strip() == MASKED_PROXY_URL


def test_the_catalog_error_is_masked(db, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", PROXY_URL)
    save_agent(agent := Agent(name="pi", type="pi"))
    store_failure(claim_catalog(agent.pk, "holder", ""), "holder", PROXY_URL)
    assert Catalog.objects.get().error == MASKED_PROXY_URL


def test_doctor_masks_check_results_before_the_database_is_open(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", PROXY_URL)
    monkeypatch.setattr(runner, "check_database", lambda: report_error(PROXY_URL))
    monkeypatch.setattr(runner, "check_home", lambda: [report_error(PROXY_URL)])
    assert [result.text for _subject, result in runner.run_checks(1)] == [MASKED_PROXY_URL] * 2
