"""Connects the `acp` library's JSON-RPC layer to an `AgentProcess`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from acp import RequestError
from django.utils.translation import gettext as _
from pydantic import ValidationError

from chat.agents.driver import AgentError
from chat.agents.process import AgentProcess
from chat.agents.provider_errors import format_provider_error

AUTH_REQUIRED_CODE = -32000
INVALID_PARAMS_CODE = -32602


class JsonRpcConnection:
    """Implements the `acp` library's transport interface."""

    def __init__(self, process: AgentProcess) -> None:
        self.process = process
        # Some agents report token usage in the prompt result, and the library's schema drops that field.
        self.result_usage: Any = None
        self.stop_reason = ""  # Read here, because the library rejects an unknown `stopReason`.
        self._disconnect_error: AgentError | None = None

    async def send(self, message: dict[str, Any]) -> None:
        self.process.send(message)

    async def receive(self) -> dict[str, Any] | None:
        try:
            message = await self.process.receive()
        except AgentError as error:
            self._disconnect_error = error
            return None
        match message:
            case {"result": {"stopReason": _} as result}:
                self.result_usage = result.get("usage")
                self.stop_reason = str(result["stopReason"] or "")
        return message

    async def close(self) -> None:
        """Do nothing. `AcpConnection.close` terminates the process, and unlike this call can be retried."""

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except RequestError as error:
            raise AgentError(_format_request_error(error)) from error
        except ConnectionError as error:
            raise self._disconnect_error or AgentError(_("The connection to the agent was lost.")) from error
        except ValidationError as error:
            raise AgentError(_("The agent's answer does not follow the Agent Client Protocol.")) from error


def _format_request_error(error: RequestError) -> str:
    cause, details = str(error), error.data
    if isinstance(details, dict):
        details = details.get("details") or details.get("message") or details
    if details and str(details) not in cause:
        cause += f": {details if isinstance(details, str) else json.dumps(details, ensure_ascii=False)}"
    cause = format_provider_error(cause)
    if error.code == AUTH_REQUIRED_CODE:
        return (
            _(
                "The agent needs a login. Sign in to it in a terminal on this machine, "
                "or put its API key in its environment. It said: %s"
            )
            % cause
        )
    return cause
