"""The connection to one ACP agent process, and its open session."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import acp
from acp import RequestError, schema
from django.utils.translation import gettext as _
from pydantic import ValidationError

from chat.agents.acp.client import AcpClient
from chat.agents.acp.json_rpc import AUTH_REQUIRED_CODE, INVALID_PARAMS_CODE, JsonRpcConnection
from chat.agents.acp.options import EFFORT_CATEGORY, MODEL_CATEGORY, SessionOptions, SessionResponse
from chat.agents.acp.presets import Preset
from chat.agents.driver import AgentError, DriverConfig, Prompt
from chat.agents.process import AgentProcess
from chat.models import Permissions

IMAGES_OMITTED_NOTE = "\n\n[You cannot view images, so the images were left out. Say so.]"


class AcpConnection:
    options: SessionOptions

    def __init__(self, config: DriverConfig, preset: Preset) -> None:
        self._config = config
        self._preset = preset
        self._command, variables = preset.build_command(config)
        model_variables = (
            {preset.model_variable: config.model} if preset.model_variable and config.model else {}
        )
        self.rpc = JsonRpcConnection(
            AgentProcess(replace(config, env={**config.env, **variables, **model_variables}))
        )
        self.client = AcpClient()
        self.session_id = ""
        self._agent = acp.connect_to_agent(cast(acp.Client, self.client), self.rpc)
        self._capabilities = schema.AgentCapabilities()

    async def start(self) -> None:
        await self.rpc.process.start(self._command)
        response = await self._agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        if response.protocol_version != acp.PROTOCOL_VERSION:
            params = {"agent_version": response.protocol_version, "client_version": acp.PROTOCOL_VERSION}
            raise AgentError(
                _("The agent speaks version %(agent_version)d of ACP, and not %(client_version)d.") % params
            )
        self._capabilities = response.agent_capabilities or self._capabilities

    async def open_session(self) -> None:
        session_capabilities = self._capabilities.session_capabilities
        if self.session_id and session_capabilities and session_capabilities.close:
            await self._agent.close_session(session_id=self.session_id)
        response = await self._agent.new_session(**self._build_session_arguments())
        self._set_session(response.session_id, response)

    async def reopen_session(self, session_id: str) -> None:
        """`self.session_id` stays empty if the agent cannot reopen the session."""
        session_capabilities = self._capabilities.session_capabilities
        arguments = {"session_id": session_id, **self._build_session_arguments()}
        try:
            if session_capabilities and session_capabilities.resume:
                self._set_session(session_id, await self._agent.resume_session(**arguments))
            elif self._capabilities.load_session:
                self._set_session(session_id, await self._agent.load_session(**arguments))
        except RequestError as error:
            if error.code == AUTH_REQUIRED_CODE:
                raise

    async def select_model(self) -> None:
        config = self._config
        if config.model and (self.options.has_category(MODEL_CATEGORY) or not self._preset.model_variable):
            await self.options.select_option(MODEL_CATEGORY, config.model)
        if config.effort:
            await self.options.select_option(EFFORT_CATEGORY, config.effort)

    async def set_mode(self) -> None:
        """Call this before each prompt, because an agent can change its own mode."""
        modes, level = self._preset.get_modes(self._config), self._config.permissions
        if modes and not await self.options.set_mode(modes) and level != Permissions.FULL:
            raise AgentError(
                _("%(agent)s does not offer the mode “%(mode)s”, so it cannot be held to “%(level)s”.")
                % {"agent": self._preset.label, "mode": modes[0], "level": level}
            )

    async def prompt(self, prompt: Prompt) -> str:
        """Return the stop reason, or "" if the agent sent none."""
        text = "\n\n".join(filter(None, [prompt.system, prompt.text]))
        capabilities = self._capabilities.prompt_capabilities
        if prompt.images and capabilities and capabilities.image:
            images = [
                schema.ImageContentBlock(type="image", data=image.base64, mime_type=image.content_type)
                for image in prompt.images
            ]
            try:
                return await self._send_prompt(text, *images)
            except RequestError as error:
                if error.code != INVALID_PARAMS_CODE:  # A text-only model rejects images with this code.
                    raise
        return await self._send_prompt(text + IMAGES_OMITTED_NOTE if prompt.images else text)

    async def close(self) -> None:
        if self.session_id:
            with suppress(ConnectionError):
                await self._agent.cancel(session_id=self.session_id)
        await self.rpc.process.terminate()
        await self._agent.close()

    async def _send_prompt(self, text: str, *images: schema.ImageContentBlock) -> str:
        block = schema.TextContentBlock(type="text", text=text)
        self.rpc.stop_reason = ""
        with suppress(ValidationError):
            await self._agent.prompt(session_id=self.session_id, prompt=[block, *images])
        return self.rpc.stop_reason

    def _build_session_arguments(self) -> dict[str, Any]:
        return {
            "cwd": str(self._config.workspace),
            "mcp_servers": [],
            **self._preset.build_session_meta(self._config),
        }

    def _set_session(self, session_id: str, response: SessionResponse) -> None:
        self.session_id, self.options = session_id, SessionOptions(self._agent, session_id, response)
