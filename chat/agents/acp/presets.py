"""Presets for known ACP agents: the command that starts each, and how it enforces a permission level."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

from chat.agents.driver import DriverConfig
from chat.models import Permissions


class Preset:
    """The base class, and the preset for an unknown agent."""

    name = ""
    label: str | Promise = _("This agent")
    command: Sequence[str] = ()
    alternative_programs: Sequence[str] = ()
    default_permissions = Permissions.ASK
    model_variable = ""  # The environment variable that selects the model if a session cannot.
    # What the agent does without approval beyond its permission level, at any level but `full`.
    permission_gaps: str | Promise = _("decides for itself what it asks about")
    supports_guests = False

    def build_command(self, config: DriverConfig) -> tuple[Sequence[str], Mapping[str, str]]:
        """Return the command, and the environment variables that override the user's."""
        return config.command or self.command, {}

    def get_modes(self, config: DriverConfig) -> Sequence[str]:
        """Return mode ids in order of preference. The session uses the first that the agent supports."""
        return ()

    def build_session_meta(self, config: DriverConfig) -> dict[str, Any]:
        return {}

    def get_fixed_mode(self, config: DriverConfig) -> str:
        """Return the mode that is fixed at session creation. Only a turn in that mode reopens the session."""
        return ""

    def describe_missing_sandbox(self, env: Mapping[str, str]) -> str:
        return ""

    def get_warnings(self, permissions: str, env: Mapping[str, str]) -> list[str]:
        """Return the warnings to show to the user who configures the agent."""
        params = {"agent": self.label, "behavior": self.permission_gaps, "level": permissions}
        warnings = []
        if permissions != Permissions.FULL:
            warnings += [_("%(agent)s cannot keep wholly to “%(level)s”: it %(behavior)s.") % params]
            warnings += [self.describe_missing_sandbox(env)]
        if not self.supports_guests:
            warnings += [_("%(agent)s does not answer guests.") % params]
        return list(filter(None, warnings))


class Dsh(Preset):
    name, label, command = "dsh", "DeepSeek Harness", ("dsh", "--profile", "acp")
    default_permissions = Permissions.WORKSPACE
    permission_gaps = _("reads any file, uses the network and runs commands in its sandbox without asking")

    def build_command(self, config: DriverConfig) -> tuple[Sequence[str], Mapping[str, str]]:
        environment = {**os.environ, **config.env}
        command = list(config.command or self.command)
        for patch in ("dsh.yml", "dsh_no_tools.yml") if config.tools_disabled else ("dsh.yml",):
            command += ["--patch", str(Path(__file__).with_name(patch))]
        return command, {
            # The PyPI build does not start without `DSH_HOME`. Other builds default to this directory.
            "DSH_HOME": environment.get("DSH_HOME")
            or str(Path(environment.get("HOME") or Path.home(), ".dsh")),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_PERMISSION_MODE": self.get_fixed_mode(config),
        }

    def get_fixed_mode(self, config: DriverConfig) -> str:
        modes = {"workspace": "workspace-write", "full": "danger-full-access"}
        return modes.get(config.permissions, "read-only")

    def describe_missing_sandbox(self, env: Mapping[str, str]) -> str:
        if sys.platform != "linux" or shutil.which("bwrap", path=env.get("PATH")):
            return ""
        return str(
            _("bubblewrap (bwrap) is not on PATH. Install it: DSH's sandbox needs it to run commands.")
        )


class ClaudeCode(Preset):
    name, label, command = "claude", "Claude Code", ("claude-agent-acp",)
    alternative_programs = ("claude-code-acp",)
    permission_gaps = _(
        "also does whatever its own settings allow, and runs commands that it knows to be read-only"
    )
    supports_guests = True

    def build_command(self, config: DriverConfig) -> tuple[Sequence[str], Mapping[str, str]]:
        # These add content to the prompt without a tool call: `@path` files, memory notes and `git status`.
        features = ("ATTACHMENTS", "AUTO_MEMORY", "GIT_INSTRUCTIONS") if config.guest else ()
        return config.command or self.command, {f"CLAUDE_CODE_DISABLE_{name}": "1" for name in features}

    def get_modes(self, config: DriverConfig) -> Sequence[str]:
        # "acceptEdits" also runs rm and mv, so under `workspace` `ToolCallAuthorizer` allows the edits.
        return ("bypassPermissions", "default") if config.permissions == Permissions.FULL else ("default",)

    def build_session_meta(self, config: DriverConfig) -> dict[str, Any]:
        if config.tools_disabled:
            return {"claudeCode": {"options": {"tools": [], "strictMcpConfig": True}}}
        if config.guest:  # The owner's allow rules and hooks must not apply to guests.
            tools = ["Bash", "Read", "Grep", "Glob", "Edit", "Write"]
            options = {"settingSources": [], "strictMcpConfig": True, "tools": tools}
            return {"claudeCode": {"options": options | {"settings": {"permissions": {"ask": tools}}}}}
        return {}


class Codex(Preset):
    name, label, command = "codex", "Codex", ("codex-acp",)
    permission_gaps = _("reads any file and runs commands in its sandbox without asking")

    def get_modes(self, config: DriverConfig) -> Sequence[str]:
        # Codex's "agent" mode is not used, because there a model reviews permission requests, not a user.
        modes_by_level = {"workspace": ["workspace-write"], "full": ["agent-full-access", "full-access"]}
        return (*modes_by_level.get(config.permissions, ()), "read-only")


class GeminiCli(Preset):
    name, label, command = "gemini", "Gemini CLI", ("gemini", "--acp")
    alternative_programs = ("gemini-cli",)
    model_variable = "GEMINI_MODEL"
    permission_gaps = _("also does whatever its own settings allow, and searches the web without asking")

    def get_modes(self, config: DriverConfig) -> Sequence[str]:
        # Gemini rejects "yolo" in an untrusted directory, so under `full` `ToolCallAuthorizer` allows all.
        return ("default",)


class OpenCode(Preset):
    name, label, command = "opencode", "OpenCode", ("opencode", "acp")
    alternative_programs = ("opencode-ai",)
    permission_gaps = _("also does whatever its own settings allow for a single agent or an added tool")

    def build_command(self, config: DriverConfig) -> tuple[Sequence[str], Mapping[str, str]]:
        # These rules are merged into the user's, so every tool that the user may have allowed is listed.
        restricted_tools = (
            "*",
            "bash",
            "edit",
            "task",
            "skill",
            "webfetch",
            "websearch",
            "external_directory",
        )
        allowed_tools = ("read", "glob", "grep", "list", "todoread", "todowrite")
        rules = dict.fromkeys(restricted_tools, "ask") | dict.fromkeys(allowed_tools, "allow")
        if config.tools_disabled:
            rules = dict.fromkeys(rules, "deny")
        variables = (
            {} if config.permissions == Permissions.FULL else {"OPENCODE_PERMISSION": json.dumps(rules)}
        )
        return config.command or self.command, variables


PRESETS = {preset.name: preset for preset in (Dsh(), ClaudeCode(), Codex(), GeminiCli(), OpenCode())}


def get_preset(name: str, command: Sequence[str]) -> Preset:
    """Return the preset `name`, or else the preset whose program `command` runs, also through a launcher."""
    if name in PRESETS:
        return PRESETS[name]
    arguments = [argument for argument in command if not argument.startswith("-") and "=" not in argument][:2]
    programs = {Path(argument).name.partition("@")[0] for argument in arguments}
    matching_presets = (
        preset for preset in PRESETS.values() if programs & {preset.command[0], *preset.alternative_programs}
    )
    return next(matching_presets, Preset())
