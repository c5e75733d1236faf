"""Fixtures that configure the scripted ACP agent (`tests/fakes/acp_agent.py`) and read its request log."""

import json
import sys

import pytest

from tests.support.installation import ROOT

COMMAND = [sys.executable, "-S", str(ROOT / "tests" / "fakes" / "acp_agent.py")]


@pytest.fixture
def acp_env(tmp_path, model):
    """A function that returns the agent's environment variables, with optional setting overrides."""

    def build_env(**settings):
        settings = {"url": model.base_url, "home": str(tmp_path / "acp-home"), **settings}
        return {"SCRIPTED_AGENT": json.dumps(settings), "SCRIPTED_KEY": model.api_key}

    return build_env


@pytest.fixture
def acp_entry(acp_env, workspace):
    """A configuration entry for the agent, which has Claude Code's modes and pi's tool names."""
    entry = {"id": "acp", "type": "acp", "preset": "claude", "command": COMMAND, "default": True}
    return entry | {"workspace": str(workspace), "env": acp_env()}


@pytest.fixture
def get_acp_calls(tmp_path):
    """A function that returns the params of each call of `method`. "start" records argv and environment."""

    def get_calls(method):
        log_path = tmp_path / "acp-home" / "log.jsonl"
        entries = map(json.loads, log_path.read_text().splitlines() if log_path.exists() else [])
        return [entry["params"] for entry in entries if entry.get("method") == method]

    return get_calls
