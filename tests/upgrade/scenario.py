"""Creates data with a released version, and records the API responses as the expected values.

This module runs against every release in releases.txt, so it uses only documented commands and HTTP calls.
"""

import json
import math

from tests.fakes.model import ScriptedToolCall
from tests.support.installation import build_model_entry
from tests.support.real_pi import TOOLS_DIRECTORY, configure_pi
from tests.support.repository import commit_files, make_repository
from tests.support.waiting import wait_until
from tests.upgrade import client

BACKUP_NAME, EXPORT_NAME = "backup.tar.gz", "export.jsonl"
REPOSITORY_NAME = "shop"
GUEST_ID = "8"
ENGLISH_TEXT = "The café's checkout is slow 🙂\n\n    indented <b>code</b>"
CHINESE_TEXT = "首页的按钮太小了，请改大一点"
FILES = {"notes.txt": b"line 1\r\nline 2\n", "数据.bin": bytes(range(256)), "room.csv": b"a,b\n1,2\n"}
INSTRUCTIONS = {"shop": "Use tabs.", "设计": "请用中文回答。"}
CHANNEL_INSTRUCTIONS = "Keep it short."
AGENT_SECRET = "medlar-5528-not-a-real-token"
PI_PROMPT = "remember the word quince"
OPEN_TICKET_TASK = "rewrite the footer"
UNDELIVERED_TEXT, WAITING_TEXT = "is the build green", "等一下再回答"
OPEN_TICKET_FILES = {"footer": "Goodbye\n", "header": "Hello again\n", "说明.md": "未提交\n"}


def build_data(installation, services, version):
    """Fill `installation`'s home, write a backup and an export beside it, and return the expected values."""
    installation.program = [TOOLS_DIRECTORY / f"superchat-{version}" / "bin" / "superchat"]
    assert installation.program[0].exists(), (
        f"Superchat {version} is missing. `scripts/test --all` installs it."
    )
    services.connect(installation)
    _configure_home(installation, services)
    installation.start()
    cookies = client.sign_in(installation)
    assert client.is_signed_in(installation, cookies)
    _send_panel_messages(installation)
    _connect_channels(installation, services)
    tickets = _create_tickets(installation, services.model)
    _create_pending_work(installation, services)
    installation.run("backup", BACKUP_NAME)
    installation.run("export_chat", EXPORT_NAME)
    expected = {
        "token": installation.token,
        "cookies": cookies,
        "messages": installation.get_messages(),
        "topics": installation.get("topics")["topics"],
        "tickets": {name: client.get_ticket(installation, number) for name, number in tickets.items()},
        "diffs": {name: installation.get("tickets/diff", number=number) for name, number in tickets.items()},
    }
    installation.stop()
    return expected


def _configure_home(installation, services):
    (repository := installation.directory / REPOSITORY_NAME).mkdir()
    commit_files(make_repository(repository), **{".gitignore": "out/\n"})
    installation.home.mkdir()
    (installation.home / ".env").write_text("SHOP_REGION=north\n")
    installation.env["DJANGO_SUPERUSER_PASSWORD"] = installation.password
    installation.run("createsuperuser", "--no-input", "--username", installation.username, "--email", "")
    installation.token = installation.run("api_token", "upgrade").stdout.split()[-1]
    pi_env = configure_pi(installation.directory, services.model) | {"DEPLOY_TOKEN": AGENT_SECRET}
    installation.configure(
        agents=[
            build_model_entry(services.model),
            {"id": "pi", "type": "pi", "permissions": "full", "env": pi_env},
        ],
        topics=[
            {
                "name": "shop",
                "agent": "pi",
                "workspace": str(repository),
                "instructions": INSTRUCTIONS["shop"],
            },
            {"name": "设计", "instructions": INSTRUCTIONS["设计"]},
        ],
        channels=[
            {
                "id": "main",
                "name": "Main",
                "type": "discord",
                "channel": services.discord.channel_id,
                "botToken": services.discord.token,
                "allowedUserIds": [GUEST_ID],
                "instructions": CHANNEL_INSTRUCTIONS,
            }
        ],
    )


def _send_panel_messages(installation):
    english_reply = client.request_reply(installation, ENGLISH_TEXT)
    client.request_reply(installation, "why is that", replyTo=english_reply["id"], tags=["legacy"])
    installation.post("topics/archive", id=installation.post("topics", name="legacy")["topic"]["id"])
    form = {"json": json.dumps({"text": CHINESE_TEXT, "tags": ["设计", "Web", "前端 设计"]})}
    files = [("files", (name, FILES[name])) for name in ("notes.txt", "数据.bin")]
    installation.wait_for_reply(
        installation.request("POST", "chat", data=form, files=files).json()["message"]["id"]
    )
    assert client.request_reply(installation, f"@shop {PI_PROMPT}")["sender"] == "pi"


def _connect_channels(installation, services):
    discord, ilink = services.discord, services.ilink
    installation.post("wechat/start", transport="ilink")
    ilink.scan()
    wait_until(lambda: discord.gateway.live_connections)
    discord.simulate_message(client.get_channels(installation)["discord"]["pairingCode"])
    wait_until(lambda: not client.get_channels(installation)["discord"]["pairingCode"])
    client.wait_until_connected(installation)
    discord.simulate_message("see the table", files={"room.csv": FILES["room.csv"]})
    discord.simulate_message("a guest's question", user_id=GUEST_ID, name="bob")
    services.send_by_wechat("你好")
    wait_until(lambda: "echo: a guest's question" in discord.get_texts() and "echo: 你好" in ilink.texts)


def _create_tickets(installation, model):
    def run_worker(task, command):
        model.on(task, ScriptedToolCall("bash", command=command), "Finished.")
        number = client.request_reply(installation, f"@shop start a new worker to {task}")["ticket"]["number"]
        wait_until(lambda: client.get_ticket(installation, number)["state"] == "done")
        return number

    merged_number = run_worker("fix the header", "echo Hello > header")
    client.merge_ticket(installation, merged_number)
    open_number = run_worker(
        OPEN_TICKET_TASK,
        "echo Goodbye > footer && git -c user.name=W -c user.email=w@localhost commit -qam 'Say goodbye' && "
        "echo Hello again > header && echo 未提交 > 说明.md && mkdir out && echo 42 > out/report.csv",
    )
    return {"merged": merged_number, "open": open_number}


def _create_pending_work(installation, services):
    services.discord.reject_next(502, times=math.inf)
    services.discord.simulate_message(UNDELIVERED_TEXT)
    reply = client.find_message(installation, f"echo: {UNDELIVERED_TEXT}")
    assert [delivery["state"] for delivery in reply["deliveries"]] == ["pending"]
    installation.stop()
    installation.start("--no-dispatch")
    services.send_by_wechat(WAITING_TEXT)
    assert client.find_message(installation, WAITING_TEXT)["turn"]["state"] == "waiting"
