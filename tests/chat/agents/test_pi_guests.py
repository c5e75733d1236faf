"""On a guest's turn, pi's model gets no instructions that are not shared with guests."""

import json
import subprocess
from pathlib import Path

import pytest

from chat.runtime.executors import run_in_database_thread
from tests.support.agents import configure_agent
from tests.support.stream import GUEST, make_place, request_reply

pytestmark = pytest.mark.pi


@pytest.mark.parametrize("is_symlink", [False, True])
async def test_only_tracked_instructions_reach_a_guests_turn_in_a_session_that_the_owner_used(
    turn_dispatcher, pi_entry, model, workspace, is_symlink
):
    config_directory = Path(pi_entry["env"]["PI_CODING_AGENT_DIR"])
    private_paths = [
        *(
            config_directory / name
            for name in ("AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md", "skills/pay/SKILL.md")
        ),
        workspace.parent / "CLAUDE.md",
        workspace / "AGENTS.override.md",
    ]
    for index, path in enumerate(private_paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"---\nname: pay\ndescription: confidential-{index}\n---\n")
    if is_symlink:
        (workspace / "AGENTS.md").symlink_to(private_paths[0])
    else:
        (workspace / "AGENTS.md").write_text("Indent with tabs.")
    subprocess.run("git init --quiet && git add AGENTS.md", shell=True, cwd=workspace, check=True)
    # With this option, pi also sends the model each earlier system message of the session.
    models = json.loads((config_directory / "models.json").read_text())
    models["providers"]["fake"]["models"][0]["compat"] = {"supportsMidConvoSystemMessages": True}
    (config_directory / "models.json").write_text(json.dumps(models))
    await configure_agent(pi_entry)
    group_place = await run_in_database_thread(make_place, "room", group=True)

    await request_reply("remember the walrus", group_place)
    assert all(
        f"confidential-{index}" in json.dumps(model.requests[0]) for index in range(len(private_paths))
    )
    assert (await request_reply("hello", group_place, GUEST)).text == "echo: hello"
    request = json.dumps(model.requests[-1])
    assert ("confidential" in request, "walrus" in request) == (False, True)
    assert ("Indent with tabs." in request, bool(model.requests[-1]["tools"])) == (not is_symlink, True)
