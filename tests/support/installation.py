"""Runs Superchat as a user does: in real processes, with a temporary home directory."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import requests
from websockets.sync.client import connect

from tests.support.real_backends import POSTGRESQL_URL_VARIABLE, REDIS_URL_VARIABLE, execute_sql
from tests.support.waiting import TIMEOUT_SECONDS, reserve_port, wait_until

ROOT = Path(__file__).resolve().parents[2]
ADD_OWNER_SCRIPT = """
from hashlib import sha256
User.objects.create_superuser({installation.username!r}, password={installation.password!r})
ApiToken.objects.update(digest=sha256({installation.token!r}.encode()).hexdigest())
"""


class Installation:
    program = (sys.executable, ROOT / "manage.py")
    username = "ada"
    password = "analytical-engine"
    token = "sc_token-of-the-test-home"

    def __init__(self, directory, copy_of=None, own_database=True):
        """`copy_of` is a stopped installation's home. `own_database` creates a database on PostgreSQL."""
        self.directory = Path(directory)
        self.home = self.directory / "home"
        self.port = 0
        self.env = {**os.environ, "SUPERCHAT_HOME": str(self.home), "PYTHONUNBUFFERED": "1"}
        self.env.pop("DJANGO_SETTINGS_MODULE", None)
        self.server = None
        self._processes = []
        self._postgresql = own_database and os.environ.get(POSTGRESQL_URL_VARIABLE)
        if copy_of:
            shutil.copytree(copy_of, self.home)
        if self._postgresql:
            name, template = (
                _get_database_name(self.home),
                _get_database_name(copy_of) if copy_of else "template1",
            )
            execute_sql(f"{self._postgresql}/postgres", f"CREATE DATABASE {name} TEMPLATE {template}")
            self.env["SUPERCHAT_DATABASE_URL"] = f"{self._postgresql}/{name}"
            self.env["SUPERCHAT_REDIS_URL"] = os.environ[REDIS_URL_VARIABLE]

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        """The combined output of the processes from `spawn` and `start`."""
        return (self.directory / "log").read_text()

    def run(self, *arguments, check=True, timeout=90):
        """Run a management command and wait for it to exit."""
        command = [*self.program, *map(str, arguments)]
        result = subprocess.run(
            command, env=self.env, cwd=self.directory, capture_output=True, text=True, timeout=timeout
        )
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def spawn(self, *arguments):
        """Start a long-running management command in the background."""
        command = [*self.program, *map(str, arguments)]
        with (self.directory / "log").open("a") as log:
            process = subprocess.Popen(
                command, env=self.env, cwd=self.directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process

    def start(self, *flags):
        """Start `serve`, reusing the port of the previous start."""
        self.port = self.port or reserve_port()
        self.server = self.spawn("serve", "--port", self.port, *flags)
        self.wait_until_ready()
        return self

    def wait_until_ready(self):
        def is_healthy():
            assert self.server.poll() is None, self.log
            try:
                return requests.get(f"{self.url}/healthz", timeout=TIMEOUT_SECONDS).ok
            except requests.ConnectionError:
                return False

        wait_until(is_healthy, seconds=60)

    def stop(self):
        self.server.terminate()
        return self.server.wait(TIMEOUT_SECONDS)

    def kill(self):
        self.server.kill()
        self.server.wait()

    def close(self):
        for process in self._processes:
            process.terminate()
        try:
            for process in self._processes:
                process.wait(TIMEOUT_SECONDS)
        finally:
            for process in self._processes:
                process.kill()
        if self._postgresql:
            name = _get_database_name(self.home)
            execute_sql(f"{self._postgresql}/postgres", f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        assert not self._processes or "Traceback" not in self.log, self.log

    def add_owner(self):
        """Create the owner account and an API token with the value `self.token`."""
        self.run("api_token", "tests")
        self.run("shell", "--command", ADD_OWNER_SCRIPT.format(installation=self))

    def query(self, sql):
        if url := self.env.get("SUPERCHAT_DATABASE_URL"):
            return execute_sql(url, sql)
        with closing(sqlite3.connect(self.home / "superchat.sqlite3", timeout=TIMEOUT_SECONDS)) as database:
            return database.execute(sql).fetchall()

    def configure(self, **sections):
        """Apply `agents`, `topics` or `channels` through `import_config`."""
        path = self.directory / "config.json"
        path.write_text(json.dumps(sections))
        return self.run("import_config", path).stdout

    def request(self, method, api_path, **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        url = f"{self.url}/super-chat/api/{api_path}"
        return requests.request(method, url, headers=headers, timeout=TIMEOUT_SECONDS, **options)

    def get(self, api_path, **query):
        return self._parse_json(self.request("GET", api_path, params=query))

    def post(self, api_path, **body):
        return self._parse_json(self.request("POST", api_path, json=body))

    def _parse_json(self, response):
        assert response.ok, response.text
        return response.json()

    def send(self, text, **fields):
        """Send `text` as the owner from the panel, and return the message ID."""
        return self.post("chat", text=text, **{"clientId": uuid.uuid4().hex, **fields})["message"]["id"]

    def get_messages(self):
        return self.get("chat", limit=200)["messages"]

    def get_replies(self, message_id):
        return [message for message in self.get_messages() if message.get("replyTo") == message_id]

    def wait_for_reply(self, message_id):
        return wait_until(lambda: self.get_replies(message_id))[-1]

    def wait_for_approval(self):
        def find_pending_approvals():
            return [
                message
                for message in self.get_messages()
                if message.get("approval", {}).get("state") == "pending"
            ]

        return wait_until(find_pending_approvals)[0]

    def socket(self, query=""):
        url = f"ws://127.0.0.1:{self.port}/super-chat/ws{query}"
        headers = {"Authorization": f"Bearer {self.token}"}
        return connect(url, additional_headers=headers, max_size=None, max_queue=None)


def _get_database_name(home):
    return f"home_{sha256(str(home).encode()).hexdigest()[:16]}"


def build_model_entry(model, **overrides):
    """Return a configuration entry for an agent that uses the fake `model`."""
    endpoint = {"baseUrl": model.base_url, "apiKey": model.api_key, "model": model.name}
    return {"id": "scripted", "type": "model", "default": True, **endpoint, **overrides}


def read_frames_until(connection, is_last):
    """Read a socket's frames, up to and including the first for which `is_last` is true."""
    frames = []
    while not (frames and is_last(frames[-1])):
        frames.append(json.loads(connection.recv(TIMEOUT_SECONDS)))
    return frames


def build_discord_entry(discord, **overrides):
    """Return a configuration entry for a channel that polls the fake `discord`, with its user as owner."""
    account = {"channel": discord.channel_id, "botToken": discord.token, "ownerUserId": discord.user_id}
    return {
        "id": "d",
        "name": "Main",
        "type": "discord",
        "gateway": False,
        "pollSeconds": 0.1,
        **account,
        **overrides,
    }
