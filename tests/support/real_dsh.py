"""The real DeepSeek Harness that `scripts/test --all` installs, with the fake model as its provider."""

import json
import os

import pytest

from tests.support.real_pi import TOOLS_DIRECTORY

DSH_PATH = TOOLS_DIRECTORY / "dsh" / "bin" / "dsh"


@pytest.fixture
def dsh_entry(tmp_path, model, workspace):
    """A configuration entry for DSH. The provider is set in the user's DSH profile, under `HOME`."""
    assert DSH_PATH.exists(), "DSH is missing. `scripts/test --all` installs it."
    provider = {
        "api": "openai-completions",
        "baseURL": model.base_url,
        "apiKeyEnv": "SCRIPTED_KEY",
        "models": [{"id": model.name, "input": ["text", "image"]}, {"id": "other", "input": ["text"]}],
    }
    profile_patches = [
        {"id": "llm-pi-ai", "config": {"providers": {"fake": provider}}},
        {"id": "acp", "config": {"provider": "fake", "model": model.name}},
        {"id": "tool-web", "disabled": True},
        # Permissive user defaults, which no Superchat permission level may inherit.
        {"id": "sandbox-policy", "config": {"mode": "danger-full-access"}},
        {"id": "approval", "config": {"policy": "never"}},
    ]
    home = tmp_path / "person"
    (profile := home / ".dsh" / "profiles" / "acp").mkdir(parents=True)
    (profile / "cordis.patch.yml").write_text(json.dumps(profile_patches))
    env = {
        "HOME": str(home),
        "DSH_HOME": "",
        "DEEPSEEK_API_KEY": "",
        "SCRIPTED_KEY": model.api_key,
        "PATH": f"{TOOLS_DIRECTORY / 'bubblewrap' / 'bin'}{os.pathsep}{os.environ['PATH']}",
    }
    entry = {"id": "dsh", "type": "acp", "command": [str(DSH_PATH), "--profile", "acp"], "default": True}
    return entry | {"workspace": str(workspace), "env": env}
