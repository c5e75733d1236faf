import pytest

from tests.fakes.model import ScriptedToolCall
from tests.support.agents import configure_agent
from tests.support.stream import async_send_message, wait_for_approval, wait_for_reply

pytestmark = pytest.mark.pi


async def test_a_write_does_not_wait_for_a_later_approval_in_its_batch(
    turn_dispatcher, pi_entry, model, workspace
):
    (path := workspace / "a.txt").write_text("one\n")
    await configure_agent(pi_entry, permissions="workspace")
    command = ScriptedToolCall("bash", command="true")
    batch = [ScriptedToolCall("write", path="a.txt", content="one\nagent\n"), command]
    model.on("rewrite", ScriptedToolCall("read", path="a.txt"), batch, command, "Done.")
    message = await async_send_message("rewrite it")
    approval = await wait_for_approval()
    path.write_text(path.read_text() + "owner\n")
    await async_send_message(f"allow {approval.pk}")
    await wait_for_reply(message)
    assert path.read_text() == "one\nagent\nowner\n"
