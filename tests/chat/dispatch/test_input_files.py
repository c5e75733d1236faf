import os
from pathlib import Path

from chat.dispatch.output_files import OUTPUT_ROOT, prepare_output_directory
from chat.utils.storage import store_file
from tests.fakes.model import get_last_prompt
from tests.support.agents import configure_agent
from tests.support.stream import async_send_message, request_reply


async def test_old_input_files_are_deleted_and_recent_files_are_kept(turn_dispatcher, acp_entry, model):
    async def send_file():
        await request_reply("look", files=[store_file("data.bin", b"\0")])
        return Path(get_last_prompt(model.requests[-1]).split("saved as ")[1].rstrip("]"))

    await configure_agent(acp_entry)
    old_path = await send_file()
    await async_send_message("new chat")
    recent_path = await send_file()
    for path in (old_path, *old_path.parents[:2]):
        os.utime(path, (0, 0))
    newest_path = await send_file()
    assert (old_path.parents[1].exists(), recent_path.exists(), newest_path.exists()) == (False, True, True)


def test_preparing_the_output_directory_writes_nothing_through_a_symlink(workspace, tmp_path):
    (workspace / ".git").mkdir()
    (outside_directory := tmp_path / "elsewhere").mkdir()
    (workspace / ".superchat").symlink_to(outside_directory)
    prepare_output_directory(workspace, OUTPUT_ROOT / "1")
    assert list(outside_directory.iterdir()) == []
