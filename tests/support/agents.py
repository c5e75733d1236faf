"""Helpers that configure an agent from a configuration entry and inspect its activity."""

import base64
from pathlib import Path

import psutil

from chat.models import Step
from chat.runtime.executors import run_in_database_thread
from superchat.importing.config_file import import_config
from tests.fakes.model import get_message_text

PIXEL_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


async def configure_agent(entry, **overrides):
    """Import `entry` with `overrides` applied, and return the import report."""
    return "\n".join(await run_in_database_thread(import_config, {"agents": [entry | overrides]}, Path()))


def get_last_tool_result(model):
    return get_message_text(model.requests[-1]["messages"][-1])


def find_processes(workspace):
    return [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if process.info["cwd"] == str(workspace)
    ]


def get_steps():
    return list(Step.objects.values_list("title", "state"))
