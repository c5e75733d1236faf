"""A single request to an agent's model, with no tools, history or project context."""

import asyncio
import json
import re
import uuid
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.utils.translation import gettext as _

from chat.agents import get_driver_class
from chat.agents.config import build_driver_config
from chat.agents.driver import AgentError, DiscardText, Driver, IncompleteNote, Prompt, TextDelta, ToolRequest
from chat.models import Agent
from chat.runtime.executors import run_in_read_pool
from chat.utils import limits

NO_TOOLS_MESSAGE = "No tool is available. Answer in text."
MAX_JSON_PARSE_ATTEMPTS = 200


async def request_completion(
    agent: Agent, holder: str, system: str, text: str, *, model: str = "", effort: str = ""
) -> str:
    """Return the complete reply, or raise `AgentError`. The caller sets the timeout and masks secrets."""
    reply = ""
    async with (
        open_oneshot_driver(agent, holder, model=model, effort=effort) as driver,
        aclosing(driver.run(Prompt(text, system=system))) as events,
    ):
        async for event in events:
            if isinstance(event, IncompleteNote):
                raise AgentError(event.cause)
            if isinstance(event, TextDelta):
                reply += event.text
            elif isinstance(event, DiscardText):
                reply = reply[: len(reply) - event.character_count]
            elif isinstance(event, ToolRequest):
                event.answer(NO_TOOLS_MESSAGE)
            if len(reply) > limits.MAX_REPLY_CHARACTERS:
                raise AgentError(_("The model's answer did not end."))
    return reply


@asynccontextmanager
async def open_oneshot_driver(
    agent: Agent, holder: str, *, model: str = "", effort: str = ""
) -> AsyncIterator[Driver]:
    """Yield a driver in a temporary directory, and clean up both. Load `agent` with `with_secrets`."""
    if agent.type == Agent.Type.ATTACHED:
        raise AgentError(_("A pi that is open in a terminal cannot be asked outside its conversation."))
    config = build_driver_config(agent, uuid.uuid4().hex, holder)
    driver_class = await run_in_read_pool(get_driver_class, agent.type)
    with TemporaryDirectory(prefix="superchat-", ignore_cleanup_errors=True) as directory:
        workspace = Path(directory).resolve()
        driver = driver_class(
            replace(
                config, tools_disabled=True, workspace=workspace, model=model or config.model, effort=effort
            )
        )
        try:
            yield driver
        finally:
            await _close_driver_shielded(driver)


async def _close_driver_shielded(driver: Driver) -> None:
    """Finish closing `driver` even if cancelled, so that a timeout does not leak its process."""
    close_task = asyncio.create_task(driver.close())
    try:
        await asyncio.shield(close_task)
    except asyncio.CancelledError:
        await asyncio.wait([close_task])
        raise


def extract_json(reply: str) -> Any:
    """Return the longest JSON object or array in `reply`, because prose may contain short ones like `[1]`."""
    decoder, best_value, best_length, end_index = json.JSONDecoder(strict=False), None, 0, 0
    start_indexes = (match.start() for match in re.finditer(r"[{\[]", reply) if match.start() >= end_index)
    for start in islice(start_indexes, MAX_JSON_PARSE_ATTEMPTS):
        try:
            value, end_index = decoder.raw_decode(reply, start)
        except json.JSONDecodeError as error:
            # Skip the malformed value, so that a fragment nested in it is not returned as the result.
            value, end_index = None, error.pos
        except RecursionError:
            break
        if end_index - start > best_length:
            best_value, best_length = value, end_index - start
    if best_value is None:
        raise ValueError(_("The answer holds no valid JSON."))
    return best_value
