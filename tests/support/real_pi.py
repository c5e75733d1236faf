"""The real pi that `scripts/test --all` installs, with the fake model as its only provider."""

import json
import os

import pytest

from tests.support.installation import ROOT

TOOLS_DIRECTORY = ROOT / ".venv" / "tools"
PI_BIN = TOOLS_DIRECTORY / "node_modules" / ".bin"
PRICES = {"input": 1000, "output": 2000, "cacheRead": 0, "cacheWrite": 0}  # US dollars per million tokens.


@pytest.fixture
def workspace(tmp_path):
    directory = tmp_path / "project"
    directory.mkdir()
    return directory


@pytest.fixture
def pi_env(tmp_path, model):
    return configure_pi(tmp_path, model)


def configure_pi(directory, model):
    """Write a pi configuration for `model` under `directory`, and return pi's environment variables."""
    assert (PI_BIN / "pi").exists(), "pi is missing. `scripts/test --all` installs it."
    config_directory = directory / "pi-config"
    config_directory.mkdir()
    provider = {
        "baseUrl": model.base_url,
        "api": "openai-completions",
        "apiKey": model.api_key,
        "models": [
            {"id": model.name, "input": ["text", "image"], "contextWindow": 10_000_000, "cost": PRICES}
        ],
    }
    settings = {
        "defaultProvider": "fake",
        "defaultModel": model.name,
        "retry": {"baseDelayMs": 10},
        "cacheWarming": "off",
        "enableInstallTelemetry": False,
    }
    (config_directory / "models.json").write_text(json.dumps({"providers": {"fake": provider}}))
    (config_directory / "settings.json").write_text(json.dumps(settings))
    return {"PI_CODING_AGENT_DIR": str(config_directory), "PATH": f"{PI_BIN}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def pi_entry(pi_env, workspace):
    """A configuration entry for pi."""
    return {"id": "pi", "type": "pi", "default": True, "workspace": str(workspace), "env": pi_env}
