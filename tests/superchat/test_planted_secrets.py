"""Configures every kind of secret, makes the agent and errors echo them, and searches all outputs."""

import json
import math
import re
from textwrap import wrap

import pytest

from tests.fakes.filehelper import FakeFileHelper
from tests.fakes.ilink import FakeILink
from tests.fakes.model import FakeModel, ScriptedFailure, ScriptedToolCall, get_last_prompt
from tests.fakes.wechat_bro import FakeWeChatBro
from tests.superchat.access.test_access import sign_in
from tests.support.installation import build_discord_entry, build_model_entry, read_frames_until
from tests.support.repository import make_repository
from tests.support.urls import list_paths
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.pi, pytest.mark.timeout(400)]

MASK = "[secret]"
ROW_LINK_PATTERN = re.compile(r'href="(/admin/[^"?]+/(?:change|history)/)')


@pytest.fixture
def wechat():
    with FakeILink() as server:
        server.quota = 100
        yield server


@pytest.fixture
def filehelper():
    with FakeFileHelper() as server:
        server.sid, server.skey, server.auth_cookie = "medlar-31-sid", "@crypt_sloe-77", "rowan-9-cookie"
        yield server


@pytest.fixture
def bro():
    with FakeWeChatBro() as server:
        yield server


@pytest.fixture
def endpoint():
    with FakeModel(api_key="damson-2048-key-of-the-endpoint") as server:
        yield server


@pytest.fixture
def worker(pi_entry, pi_env):
    return pi_entry | {"permissions": "full", "env": pi_env | {"DEPLOY_TOKEN": "quince-5519-of-the-agent"}}


@pytest.fixture
def secrets(stopped_installation, worker, endpoint, discord, wechat, filehelper, bro):
    """Starts the installation with its channels connected, and returns each secret by its kind."""
    installation = stopped_installation
    installation.env |= {"SUPERCHAT_DISCORD_API_URL": discord.api_url, "SUPERCHAT_ILINK_URL": wechat.url}
    installation.env["SUPERCHAT_FILEHELPER_URL"] = filehelper.url
    installation.token = installation.run("api_token", "planted").stdout.split()[-1]
    installation.configure(
        agents=[worker, build_model_entry(endpoint, id="endpoint", default=False)],
        topics=[{"name": "echo", "agent": "endpoint"}],
        channels=[
            build_discord_entry(discord, webhookUrl=discord.webhook_url, forwardToolCalls=True),
            {"id": "bro", "type": "wechat", "wechatDaemon": bro.settings["wechat_daemon"]},
        ],
    )
    installation.start()
    for transport, fake in (("ilink", wechat), ("filehelper", filehelper)):
        installation.post("wechat/start", transport=transport)
        fake.scan()
    wait_until(lambda: [channel["ok"] for channel in installation.get("channels")["channels"]] == [True] * 4)
    return {
        "model key": endpoint.api_key,
        "agent's variable": worker["env"]["DEPLOY_TOKEN"],
        "bot token": discord.token,
        "webhook URL": discord.webhook_url,
        "WeChat login": wechat.token,
        "File Transfer Helper's session": filehelper.sid,
        "File Transfer Helper's key": filehelper.skey,
        "File Transfer Helper's cookie": filehelper.auth_cookie,
        "API token": installation.token,
        "secret key": (installation.home / "secret.key").read_text().strip(),
    }


def get_places_with_errors(installation):
    deliveries = [
        delivery for message in installation.get_messages() for delivery in message.get("deliveries", [])
    ]
    return {delivery["place"] for delivery in deliveries if delivery.get("error")}


def find_output_directory(model, prompt_text):
    prompt = next(prompt for prompt in map(get_last_prompt, model.requests) if prompt_text in prompt)
    return prompt.split("in the folder ")[1].split()[0]


def fetch_all_pages(installation, browser):
    """Fetch every URL, every admin object page, and every API endpoint for each message and ticket."""
    queries = [f"id={message['id']}" for message in installation.get_messages()]
    queries += [f"number={ticket['number']}" for ticket in installation.get("tickets")["tickets"]] + [
        "q=secret"
    ]
    paths = list(list_paths())
    pages = {}
    for path in paths:
        if path not in pages:
            response = browser.get(installation.url + path, allow_redirects=False)
            pages[path] = response.text
            paths += ROW_LINK_PATTERN.findall(response.text)
            if response.status_code == 400 and "?" not in path:
                paths += [f"{path}?{query}" for query in queries]
    return pages


def test_no_secret_appears_in_any_output(
    stopped_installation, secrets, model, endpoint, discord, wechat, filehelper, bro, workspace
):
    installation, all_secrets = stopped_installation, " ".join(secrets.values())
    env_dump_path = installation.directory / "environment"
    make_repository(workspace)
    command = f"env > {env_dump_path}; echo '{all_secrets}' | tee notes.txt"
    reply_chunks = wrap(f"Found {all_secrets} there.", 7, drop_whitespace=False)
    for place in ("panel", "Discord", "iLink", "the helper", "bro"):
        model.on(f"look from {place}", ScriptedToolCall("bash", command=command), reply_chunks)
    endpoint.on("fail", ScriptedFailure(401, f"Bad key {all_secrets}"))
    endpoint.model_list_response = ScriptedFailure(401, f"Bad key {all_secrets}")
    browser, dm_channel_id = sign_in(installation)[0], discord.open_dm()

    with installation.socket("?html=1") as socket:
        installation.send("start a new worker to look from panel")
        wait_until(lambda: installation.get("tickets")["tickets"][0]["state"] == "done")
        discord.simulate_message("look from Discord")
        for fake, place in zip(
            wechats := (wechat, filehelper, bro), ("iLink", "the helper", "bro"), strict=True
        ):
            fake.simulate_message(f"look from {place}")
        for get_posts in (discord.get_texts, *(fake.texts.copy for fake in wechats)):
            wait_until(lambda get_posts=get_posts: "there." in "".join(get_posts()))
        output_directory = find_output_directory(model, "look from Discord")
        model.on(
            "attach",
            ScriptedToolCall("bash", command=f"mkdir -p {output_directory}; cp notes.txt {output_directory}"),
            "Here.",
        )
        discord.simulate_message("attach")
        [(_, attachment_data)] = wait_until(discord.get_files)
        installation.post("models/refresh")
        wait_until(lambda: "Bad key" in json.dumps(installation.get("models")))

        # A platform can echo only the secrets that were sent to it.
        for route, echo in (
            ("webhooks/", discord.webhook_url),
            (f"channels/{dm_channel_id}/", discord.token),
        ):
            discord.reject_next(400, matching=f"POST /{route}", times=math.inf, message=f"No {echo}")
        wechat.fail_next("sendmessage", text=json.dumps({"ret": -1, "errmsg": f"No {wechat.token}"}))
        discord.simulate_message("@echo fail")
        discord.simulate_message("@echo fail", channel_id=dm_channel_id)
        wechat.simulate_message("@echo fail")
        wait_until(lambda: len(get_places_with_errors(installation)) == 3)
        last_message_id = installation.send("@echo fail")
        frames = read_frames_until(
            socket, lambda frame: frame.get("message", {}).get("replyTo") == last_message_id
        )

    pages = fetch_all_pages(installation, browser)
    for name in ("export.jsonl", "export.md"):
        installation.run("export_chat", name)
    doctor_result = installation.run("doctor", check=False)
    installation.stop()
    masked_outputs = {
        "frames": json.dumps(frames),
        "streamed text": "".join(frame["text"] for frame in frames if frame["type"] == "delta"),
        "Discord": json.dumps([call.body for call in discord.calls]),
        "a file on Discord": attachment_data.decode(),
        **{type(fake).__name__: "".join(fake.texts) for fake in wechats},
        "doctor": doctor_result.stdout + doctor_result.stderr,
        "export.jsonl": (installation.directory / "export.jsonl").read_text(),
        "export.md": (installation.directory / "export.md").read_text(),
        **{
            part: "".join(text for path, text in pages.items() if part in path)
            for part in (
                "/admin/chat/turn/",
                "/admin/chat/delivery/",
                "chat/steps",
                "tickets/diff",
                "api/models",
            )
        },
    }
    assert [output_name for output_name, text in masked_outputs.items() if MASK not in text] == []

    # The agent's environment must contain its own configured variable.
    agent_variable, env_dump = (
        "DEPLOY_TOKEN={}\n".format(secrets["agent's variable"]),
        env_dump_path.read_text(),
    )
    assert agent_variable in env_dump
    assert "SUPERCHAT_" not in env_dump
    outputs = (
        masked_outputs
        | pages
        | {"log": installation.log, "environment": env_dump.replace(agent_variable, "")}
    )
    secret_values = secrets | {"webhook URL": discord.webhook_token, "password": installation.password}
    leaks = {
        kind: [output_name for output_name in outputs if value in outputs[output_name]]
        for kind, value in secret_values.items()
    }
    assert not any(leaks.values()), json.dumps(leaks)
