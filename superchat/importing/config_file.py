"""Importing agents, topics and channels from a JSON file."""

import json
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import json5
from django import forms
from django.utils.translation import gettext as _

from bridges.configuration.importer import import_channel
from bridges.models import Channel
from chat.forms.agents import AgentForm
from chat.forms.tickets import WorkSettingsForm
from chat.forms.topics import TopicForm
from chat.models import Agent, Topic, WorkSettings
from chat.runtime.actions import action
from chat.utils.errors import InvalidRequestError
from chat.utils.tag_parser import build_topic_key
from chat.utils.text import sanitize_text
from superchat.importing import pi_project

ConfigEntry = Mapping[str, Any]
# For each key of an entry: the form's field, and the JSON types it may have.
KeySchema = Mapping[str, tuple[str, tuple[type, ...]]]

AGENT_KEYS: KeySchema = {
    "id": ("name", (str, int)),
    "type": ("type", (str,)),
    "preset": ("preset", (str,)),
    "default": ("is_default", (bool,)),
    "enabled": ("enabled", (bool,)),
    "model": ("model", (str,)),
    "baseUrl": ("base_url", (str,)),
    "apiKey": ("api_key", (str,)),
    "command": ("command", (list, str)),
    "workspace": ("workspace", (str,)),
    "permissions": ("permissions", (str,)),
    "env": ("env", (dict,)),
}
TOPIC_KEYS: KeySchema = {
    "name": ("name", (str, int)),
    "agent": ("agent", (str, int)),
    "workspace": ("workspace", (str,)),
    "instructions": ("instructions", (str,)),
    "guests": ("guests", (bool,)),
}
WORK_KEYS: dict[str, KeySchema] = {
    "orchestrator": {
        "agent": ("orchestrator", (str, int)),
        "model": ("orchestrator_model", (str,)),
        "effort": ("orchestrator_effort", (str,)),
    },
    "workers": {
        "agent": ("worker", (str, int)),
        "model": ("worker_model", (str,)),
        "effort": ("worker_effort", (str,)),
        "max": ("max_workers", (int,)),
        "prepare": ("prepare_command", (str,)),
    },
}
TYPE_NAMES = {
    int: "a whole number",
    str: "a string",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


def read_config(path: Path) -> ConfigEntry:
    """Parse as JSON5, because settings files often have comments and trailing commas."""
    try:
        data = path.read_bytes()
        if not (text := data.decode(json.detect_encoding(data))).strip():
            raise InvalidRequestError(_("It is empty."))
        config = json5.loads(text, allow_duplicate_keys=False)
    except OSError as error:
        raise InvalidRequestError(f"{error.strerror}.") from error
    except UnicodeError as error:
        raise InvalidRequestError(_("It is not UTF-8 text. Save it as UTF-8.")) from error
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(
            _("It is not valid JSON: %s.") % str(error).replace("<string>:", "line ")
        ) from error
    if not isinstance(config, dict):
        raise InvalidRequestError(_("It must hold one object, with agents, topics or channels."))
    if not _is_valid_unicode(config):
        raise InvalidRequestError(_("It holds a NUL character or broken Unicode."))
    return config


def _is_valid_unicode(value: object) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return all(map(_is_valid_unicode, value))
    return not isinstance(value, str) or sanitize_text(value) == value


@action
def import_config(config: ConfigEntry, base_directory: Path) -> list[str]:
    """Import atomically, resolving relative workspaces against `base_directory`. Return report lines."""
    report: list[str] = []
    project_agent = None
    if (
        base_directory.name == pi_project.DIRECTORY_NAME
        and config.get("channels")
        and not config.get("agents")
    ):
        project_agent, report = pi_project.get_or_create_agent(base_directory.parent)
    sections: dict[str, tuple[str, Callable[[ConfigEntry], str]]] = {
        "agents": ("id", lambda entry: _import_agent(_parse_entry(entry, AGENT_KEYS, base_directory))),
        "topics": ("name", lambda entry: _import_topic(_parse_entry(entry, TOPIC_KEYS, base_directory))),
        "channels": ("id", lambda entry: _import_channel(entry, project_agent)),
    }
    for section, (id_key, import_entry) in sections.items():
        entries = config.get(section)
        if not isinstance(entries, list | None):
            raise InvalidRequestError(_("%s must be a list.") % section)
        seen_ids = set()
        for position, entry in enumerate(entries or [], 1):
            location = f"{section} #{position}"
            try:
                if not isinstance(entry, dict) or not (entry_id := str(entry.get(id_key) or "").strip()):
                    raise InvalidRequestError(_("Each entry must be an object with %s.") % id_key)
                location += f" ({entry_id})"
                if entry_id in seen_ids:
                    raise InvalidRequestError(_("An earlier entry has the same %s.") % id_key)
                seen_ids.add(entry_id)
                report.append(import_entry(entry))
            except InvalidRequestError as error:
                raise InvalidRequestError(f"{location}: {error}") from error
    for section in sorted(WORK_KEYS.keys() & config.keys()):
        try:
            report.append(_import_work_settings(section, config[section], base_directory))
        except InvalidRequestError as error:
            raise InvalidRequestError(f"{section}: {error}") from error
    if not report:
        raise InvalidRequestError(_("It has no agents, topics or channels."))
    if unused_keys := config.keys() - sections.keys() - WORK_KEYS.keys():
        report.append(_("Not used: %s.") % ", ".join(sorted(unused_keys)))
    return report + pi_project.get_warnings(config, base_directory)


def _parse_entry(entry: ConfigEntry, keys: KeySchema, base_directory: Path) -> dict[str, Any]:
    values = {}
    for key, value in entry.items():
        if key not in keys:
            close_matches = get_close_matches(key, keys, n=1)
            hint = _(" Did you mean %s?") % close_matches[0] if close_matches else ""
            raise InvalidRequestError(_("%s is not a setting.") % key + hint)
        field, types = keys[key]
        if value is None:
            continue
        if type(value) not in types:
            raise InvalidRequestError(
                _("%(key)s must be %(type)s.") % {"key": key, "type": TYPE_NAMES[types[0]]}
            )
        values[field] = _convert_to_form_value(key, value)
    if (workspace := values.get("workspace", "").strip()) and not workspace.startswith("~"):
        values["workspace"] = str((base_directory / workspace).resolve())
    return values


def _convert_to_form_value(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return dict(zip(value, _convert_to_form_value(key, list(value.values())), strict=True))
    if isinstance(value, list):
        if not all(type(item) in (str, int) for item in value):
            raise InvalidRequestError(_("%s may hold only strings.") % key)
        return list(map(str, value))
    return value if isinstance(value, bool) else str(value)


def _validate_form(form: forms.BaseForm, keys: KeySchema) -> None:
    key_by_field = {field: key for key, (field, _types) in keys.items()}
    if form.errors:
        raise InvalidRequestError(
            " ".join(
                f"{key_by_field.get(name, name)}: {_describe_field_error(form, name)}" for name in form.errors
            )
        )


def _describe_field_error(form: forms.BaseForm, name: str) -> str:
    """List the valid values for an invalid choice, since a file has no drop-down list."""
    field: Any = form.fields.get(name)
    if form.has_error(name, "invalid_choice") and not isinstance(field, forms.ModelChoiceField):
        return _("It must be one of: %s.") % ", ".join(value for value, _label in field.choices if value)
    return str(form.errors[name][0])


def _import_agent(values: dict[str, Any]) -> str:
    values["delete_api_key"] = values.get("api_key") == ""
    form = AgentForm.bind_partial(Agent.objects.filter(name=values["name"].strip()).first(), values)
    _validate_form(form, AGENT_KEYS)
    return " ".join([_("Agent %s is saved.") % form.store(), *form.get_warnings()])


def _resolve_agent(values: dict[str, Any], field: str) -> None:
    if name := values.get(field):
        if not (agent := Agent.objects.filter(name=name).first()):
            raise InvalidRequestError(_("agent: There is no agent %s.") % name)
        values[field] = agent.pk


def _import_work_settings(section: str, entry: object, base_directory: Path) -> str:
    """An `entry` of `null` clears the agent, which disables the orchestrator."""
    keys = WORK_KEYS[section]
    if not isinstance(entry, dict | None):
        raise InvalidRequestError(_("It must be an object, or null."))
    values = _parse_entry({"agent": ""} if entry is None else entry, keys, base_directory)
    if (agent_field := keys["agent"][0]) in values:
        _resolve_agent(values, agent_field)
        values = {keys["model"][0]: "", keys["effort"][0]: ""} | values  # Models are specific to an agent.
    form = WorkSettingsForm.bind_partial(WorkSettings.load(), values)
    _validate_form(form, keys)
    form.store()
    return _("Section %s is saved.") % section


def _import_topic(values: dict[str, Any]) -> str:
    _resolve_agent(values, "agent")
    form = TopicForm.bind_partial(Topic.objects.filter(key=build_topic_key(values["name"])).first(), values)
    _validate_form(form, TOPIC_KEYS)
    return _("Topic %s is saved.") % form.store()


def _import_channel(entry: ConfigEntry, project_agent: Agent | None) -> str:
    if project_agent and not Channel.objects.filter(public_id=str(entry["id"]).strip()).exists():
        entry = {"agent": project_agent.name, **entry}
    # The predecessor ignored unknown keys, so its configuration files may contain some.
    unused_keys: list[str] = []
    channel = import_channel(entry, unused_keys if project_agent else None)
    line = _("Channel %s is saved.") % channel
    if unused_keys:
        line += " " + _("Not used: %s.") % ", ".join(unused_keys)
    if channel.pairing_code:
        line += " " + _("It has no owner yet: send it the pairing code %s.") % channel.pairing_code
    return line
