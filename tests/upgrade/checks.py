"""Checks that the current code serves the data from scenario.py, through public interfaces only."""

import json

from tests.fakes.model import ScriptedToolCall, get_last_prompt, get_message_text
from tests.support.repository import run_git
from tests.support.waiting import wait_until
from tests.upgrade import client, scenario

EXPORTED_FIELDS = (
    "id",
    "role",
    "kind",
    "text",
    "quote",
    "at",
    "tags",
    "via",
    "place",
    "sender",
    "replyTo",
    "about",
)
STORED_FIELDS = (*EXPORTED_FIELDS, "seq", "status", "ticket")
TICKET_FIELDS = ("number", "title", "state", "place", "agent", "baseBranch", "createdAt")


def select_fields(rows, fields):
    return [{field: row.get(field) for field in fields} for row in rows]


def check_stream(installation, expected, fields=STORED_FIELDS):
    """Call before sending any message. Results of pending work may follow the expected messages."""
    messages = installation.get_messages()[: len(expected["messages"])]
    assert select_fields(messages, fields) == select_fields(expected["messages"], fields)

    files = [file for message in messages for file in message.get("files", [])]
    expected_files = [file for message in expected["messages"] for file in message.get("files", [])]
    assert select_fields(files, ("name", "size")) == select_fields(expected_files, ("name", "size"))
    assert {file["name"]: client.download_file(installation, file) for file in files} == scenario.FILES

    topic_fields = ("id", "name", "createdAt", "messageCount", "archived")
    topics = installation.get("topics")["topics"]
    assert select_fields(topics, topic_fields) == select_fields(expected["topics"], topic_fields)

    for query, text in (("CHECKOUT", scenario.ENGLISH_TEXT), ("按钮", scenario.CHINESE_TEXT)):
        assert text in [message["text"] for message in installation.get("search", q=query)["messages"]]


def check_topic_instructions(installation, model):
    """The fake model requires its API key, so a reply also proves that the stored key decrypts."""
    assert client.request_reply(installation, "@设计 还在吗")["text"].endswith("还在吗")
    assert scenario.INSTRUCTIONS["设计"] in find_prompt(model, "还在吗")


def check_installation(installation, release):
    """Run the checks shared by an upgrade, a database move and a restore. Call after `check_stream`."""
    assert client.is_signed_in(installation, client.sign_in(installation))
    check_topic_instructions(installation, release.services.model)
    _check_channels(installation, release.services)
    _check_pi_session(installation, release)
    _check_tickets(installation, release)


def find_request(model, text):
    return next(request for request in reversed(model.requests) if get_last_prompt(request).endswith(text))


def find_prompt(model, text):
    return get_last_prompt(find_request(model, text))


def _check_channels(installation, services):
    discord, ilink, model = services.discord, services.ilink, services.model
    client.wait_until_connected(installation)
    assert not client.get_channels(installation)["discord"]["pairingCode"]
    discord.simulate_message("from an unknown sender", user_id="9")
    discord.simulate_message("from the owner")
    discord.simulate_message("from the guest", user_id=scenario.GUEST_ID)
    services.send_by_wechat("来自微信")
    wait_until(lambda: "echo: from the guest" in discord.get_texts() and "echo: 来自微信" in ilink.texts)
    assert 'role="owner"' in find_prompt(model, "from the owner")
    assert scenario.CHANNEL_INSTRUCTIONS in find_prompt(model, "from the owner")
    assert 'role="guest"' in find_prompt(model, "from the guest")
    assert "from an unknown sender" not in model.prompts
    assert not ilink.get_request_bodies("get_bot_qrcode")


def _check_pi_session(installation, release):
    """The command needs the topic's agent and workspace, the agent's permissions and secret, and `.env`."""
    model, text = release.services.model, "write down the environment"
    model.on(
        text, ScriptedToolCall("bash", command="echo $DEPLOY_TOKEN $SHOP_REGION > environment"), "Written."
    )
    assert client.request_reply(installation, f"@shop {text}")["text"] == "Written."
    assert (release.repository / "environment").read_text() == f"{scenario.AGENT_SECRET} north\n"
    assert scenario.INSTRUCTIONS["shop"] in find_prompt(model, text)
    assert scenario.PI_PROMPT in json.dumps(find_request(model, text)["messages"])


def _check_tickets(installation, release):
    expected = release.expected
    for name, paths in (("merged", {"header"}), ("open", set(scenario.OPEN_TICKET_FILES))):
        expected_ticket = expected["tickets"][name]
        ticket = client.get_ticket(installation, expected_ticket["number"])
        assert select_fields([ticket], TICKET_FIELDS) == select_fields([expected_ticket], TICKET_FIELDS)
        diff = installation.get("tickets/diff", number=ticket["number"])
        assert {file["path"] for file in diff["files"]} >= paths
        assert diff["patch"] == expected["diffs"][name]["patch"]

    number = expected["tickets"]["open"]["number"]
    assert [step["tool"] for step in installation.get("tickets/detail", number=number)["steps"]] == ["bash"]
    assert client.request_reply(installation, f"#{number} is that all")["ticket"]["number"] == number
    history = find_request(release.services.model, "is that all")["messages"]
    assert "Finished." in map(get_message_text, history)
    client.merge_ticket(installation, number)
    for name, text in scenario.OPEN_TICKET_FILES.items():
        assert (release.repository / name).read_text() == text
    assert "Say goodbye" in run_git(release.repository, "log", "--format=%s", "main").splitlines()
    assert not run_git(release.repository, "status", "--porcelain", "--untracked-files=no")
