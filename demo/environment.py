"""Sets up the demo in a temporary directory, using only management commands and the API."""

import json
import os
import re
import secrets
import shutil
import sys
from pathlib import Path

from demo import script
from tests.fakes.discord import FakeDiscord
from tests.support.installation import ROOT, Installation, build_discord_entry
from tests.support.repository import run_git
from tests.support.waiting import wait_until

OWNER_USERNAME = "demo"
CLOSED_PORT_URL = "http://127.0.0.1:9"


def prepare_installation(installation: Installation, model: script.DemoModel, discord: FakeDiscord) -> None:
    installation.password = secrets.token_urlsafe(9)
    installation.env |= {
        "SUPERCHAT_DISCORD_API_URL": discord.api_url,
        "SUPERCHAT_ILINK_URL": CLOSED_PORT_URL,
        "SUPERCHAT_FILEHELPER_URL": CLOSED_PORT_URL,
        "DJANGO_SUPERUSER_PASSWORD": installation.password,
    }
    agent_settings = {
        "url": model.base_url,
        "home": str(installation.directory / "agent"),
        "modes": ["default"],
    }
    agent = {
        "id": "Scripted agent",
        "type": "acp",
        "command": [sys.executable, "-S", str(ROOT / "tests" / "fakes" / "acp_agent.py")],
        "workspace": str(_create_project(installation.directory / "tally")),
        "permissions": "workspace",
        "env": {"SCRIPTED_AGENT": json.dumps(agent_settings), "SCRIPTED_KEY": model.api_key},
    }
    channel = build_discord_entry(discord, name="Scripted Discord", gateway=True, pollSeconds=5)
    installation.configure(agents=[agent], channels=[channel])
    installation.run("createsuperuser", "--no-input", "--username", OWNER_USERNAME, "--email", "")
    installation.token = installation.run("api_token", OWNER_USERNAME).stdout.split()[-1]


def isolate_environment(directory: Path) -> None:
    """Clear the environment, so that the user's settings, keys, proxy and git configuration do not apply."""
    inherited_env = {
        name: value for name, value in os.environ.items() if re.match(r"LANG|LC_|TZ$|LD_|DYLD_", name)
    }
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    os.environ.clear()
    os.environ.update(inherited_env, HOME=str(directory), TMPDIR=str(directory), PATH=path)


def start_server(installation: Installation, port: int) -> None:
    server = installation.server = installation.spawn("serve", "--port", port)
    wait_until(lambda: server.poll() is not None or "/\n" in installation.log, seconds=60)
    if not (url_match := re.search(r"running at http://127\.0\.0\.1:(\d+)/", installation.log)):
        sys.exit(installation.log.strip())
    installation.port = int(url_match[1])


def open_tickets(installation: Installation) -> None:
    for text in (*script.TICKET_PROMPTS, script.WELCOME_PROMPT):
        installation.wait_for_reply(installation.send(text))


def _create_project(directory: Path) -> Path:
    shutil.copytree(
        Path(__file__).with_name("project"), directory, ignore=shutil.ignore_patterns("__pycache__")
    )
    run_git(directory, "init", "--quiet", "--initial-branch=main")
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--quiet", "-m", "Split a bill")
    return directory
