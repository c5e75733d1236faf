"""An ACP session's config options: model, reasoning effort and mode."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from acp import RequestError, schema
from acp.client import ClientSideConnection
from django.utils.translation import gettext as _

from chat.agents.driver import AgentError, ModelInfo

MODEL_CATEGORY, EFFORT_CATEGORY, MODE_CATEGORY = "model", "thought_level", "mode"
# A model's efforts are reported only once it is selected, which is too slow for a long model list.
MAX_PROBED_MODELS = 20
MAX_LISTED_CHOICES = 20

SessionResponse = schema.NewSessionResponse | schema.ResumeSessionResponse | schema.LoadSessionResponse


@dataclass(frozen=True)
class _Choice:
    value: str
    name: str
    group: str

    @property
    def id(self) -> str:
        """The id that a user types. DSH's values are JSON arrays of a provider and a model."""
        with suppress(ValueError, TypeError):
            if isinstance(parts := json.loads(self.value), list):
                return "/".join(parts)
        return self.value


class SessionOptions:
    def __init__(self, agent: ClientSideConnection, session_id: str, response: SessionResponse) -> None:
        self._agent = agent
        self._session_id = session_id
        self._options = response.config_options or []
        self._modes = [mode.id for mode in response.modes.available_modes] if response.modes else []

    def has_category(self, category: str) -> bool:
        return bool(self._list_choices(category))

    async def select_option(self, category: str, requested_value: str) -> None:
        choices = self._list_choices(category)
        matches = [choice for choice in choices if requested_value in (choice.id, choice.value)]
        matches = matches or [
            choice for choice in choices if requested_value.casefold() == choice.name.casefold()
        ]
        if len(matches) != 1:
            available_ids = ", ".join(choice.id for choice in (matches or choices)[:MAX_LISTED_CHOICES]) or _(
                "no choice"
            )
            params = {"requested": requested_value, "offered": available_ids}
            raise AgentError(_("The agent cannot use “%(requested)s”. It offers: %(offered)s.") % params)
        option = self._find_option(category)
        assert option
        response = await self._agent.set_config_option(
            config_id=option.id, session_id=self._session_id, value=matches[0].value
        )
        self._options = response.config_options

    async def set_mode(self, acceptable_modes: Sequence[str]) -> bool:
        for mode in acceptable_modes:
            if mode in self._modes:
                await self._agent.set_session_mode(session_id=self._session_id, mode_id=mode)
                return True
            if any(choice.value == mode for choice in self._list_choices(MODE_CATEGORY)):
                await self.select_option(MODE_CATEGORY, mode)
                return True
        return False

    async def list_models(self) -> list[ModelInfo]:
        """Selects each model to read its efforts, and does not restore the original selection."""
        models = [
            ModelInfo(choice.id, choice.name, choice.group) for choice in self._list_choices(MODEL_CATEGORY)
        ]
        for index, model in enumerate(models[:MAX_PROBED_MODELS]):
            with suppress(RequestError):
                await self.select_option(MODEL_CATEGORY, model.id)
                efforts = tuple(choice.id for choice in self._list_choices(EFFORT_CATEGORY) if choice.id)
                models[index] = replace(model, efforts=efforts)
        return models

    def _find_option(self, category: str) -> schema.SessionConfigOptionSelect | None:
        select_options = (
            option for option in self._options if isinstance(option, schema.SessionConfigOptionSelect)
        )
        return next((option for option in select_options if option.category == category), None)

    def _list_choices(self, category: str) -> list[_Choice]:
        option, choices = self._find_option(category), []
        for entry in option.options if option else ():
            if isinstance(entry, schema.SessionConfigSelectGroup):
                choices += [_Choice(choice.value, choice.name, entry.name) for choice in entry.options]
            else:
                choices.append(_Choice(entry.value, entry.name, ""))
        return choices
