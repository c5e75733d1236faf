"""Import of channels from a configuration file."""

import difflib
import re
from collections.abc import Mapping
from typing import Any, NoReturn

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS
from django.utils.translation import gettext as _

from bridges.actions.channels import save_channel
from bridges.actions.senders import check_sender_id, import_senders
from bridges.configuration.forms import ChannelForm, get_clear_field_name, get_field_name
from bridges.models import Channel, Sender
from bridges.registry import SPECS, get_specs
from bridges.transport import SecretField, TransportSpec
from chat.models import Agent, Place
from chat.runtime.actions import action
from chat.utils.errors import InvalidRequestError
from chat.utils.text import sanitize_text

# @lalalic/channel's files have no `transport` key, and its only WeChat transport was wechat-bro.
DEFAULT_TRANSPORTS = {"wechat": "wechat-bro"}
_CONFIG_KEY_OVERRIDES = {"public_id": "id", "is_default": "default"}
_ROLE_KEYS = {
    "ownerUserId": Sender.Role.OWNER,
    "approverUserIds": Sender.Role.APPROVER,
    "allowedUserIds": Sender.Role.GUEST,
}
# @lalalic/channel required `channel` in every entry, although some transports do not use it.
_ALWAYS_ALLOWED_KEYS = ("type", "channel")


@action
def import_channel(entry: Mapping[str, Any], unused_keys: list[str] | None = None) -> Channel:
    """Create or update the channel whose id is `entry["id"]`. An omitted key keeps its stored value.

    If `unused_keys` is passed, unknown keys are appended to it. Likely typos are always rejected.
    """
    if not isinstance(entry, Mapping):
        raise InvalidRequestError(_("A channel must be an object with an id."))
    public_id = _parse_text("id", entry.get("id") or "")
    if not public_id:
        _reject_key("id", _("Every channel needs one."))
    existing_channel = Channel.objects.filter(public_id=public_id).first()
    spec = _resolve_spec(entry, existing_channel)
    field_names = {_get_config_key(name): name for name in ChannelForm.Meta.fields}
    field_names |= {_get_config_key(setting): get_field_name(spec, setting) for setting in spec.form().fields}
    _check_keys(entry, [*field_names, *_ROLE_KEYS, *_ALWAYS_ALLOWED_KEYS], spec, unused_keys)

    unbound_form = ChannelForm(instance=existing_channel or Channel(name=public_id))
    data = {name: unbound_form[name].initial for name in field_names.values()}
    for key in field_names.keys() & entry.keys():
        field = unbound_form.fields[field_names[key]]
        data[field_names[key]] = _parse_value(key, entry[key], field)
        if isinstance(field, SecretField):
            data[get_clear_field_name(spec, field_names[key].removeprefix(get_field_name(spec, "")))] = True
    form = ChannelForm({**data, "transport": spec.name}, instance=existing_channel)
    for name, errors in form.errors.items():
        reason = " ".join(map(str, errors))
        if name == NON_FIELD_ERRORS:
            raise InvalidRequestError(reason)
        _reject_key(next(key for key in field_names if field_names[key] == name), reason)
    previous_place = _find_default_place(form.instance) if existing_channel else None
    save_channel(form.instance, form.settings)
    if previous_place:
        _check_move(entry, form.instance, previous_place)
    ids_by_role = {
        role: _parse_sender_ids(form.instance, key, entry[key])
        for key, role in _ROLE_KEYS.items()
        if key in entry
    }
    import_senders(form.instance, ids_by_role)
    return Channel.objects.get(pk=form.instance.pk)


def _find_default_place(channel: Channel) -> Place | None:
    return Place.objects.filter(on_channel__channel=channel, on_channel__is_default_conversation=True).first()


def _check_move(entry: Mapping[str, Any], channel: Channel, previous_place: Place) -> None:
    """When the default place changes, require `entry` to restate each key that exposes private context."""
    default_place = _find_default_place(channel)
    if not default_place or default_place == previous_place:
        return
    exposure_by_key = {
        "private": channel.private and default_place.group,
        "mirror": channel.mirror and previous_place.private and not default_place.private,
        "default": channel.is_default and previous_place.private and not default_place.private,
    }
    for key, is_exposing in exposure_by_key.items():
        if is_exposing and key not in entry:
            _reject_key(
                key, _("The channel moves to another chat, so say again whether this is true or false.")
            )


def _resolve_spec(entry: Mapping[str, Any], existing_channel: Channel | None) -> TransportSpec:
    channel_type = _parse_text(
        "type", entry.get("type") or (existing_channel.type if existing_channel else "")
    )
    if not (specs := {spec.name: spec for spec in get_specs(channel_type)}):
        _reject_key("type", _format_choices_error({spec.type for spec in SPECS.values()}))
    default_transport = DEFAULT_TRANSPORTS.get(channel_type, next(iter(specs)))
    name = entry.get("transport") or (
        existing_channel.transport
        if existing_channel and existing_channel.transport in specs
        else default_transport
    )
    if _parse_text("transport", name) not in specs:
        _reject_key("transport", _format_choices_error(set(specs)))
    return specs[_parse_text("transport", name)]


def _check_keys(
    entry: Mapping[str, Any], known_keys: list[str], spec: TransportSpec, unused_keys: list[str] | None
) -> None:
    for key in entry:
        if key not in known_keys:
            reason = _("A %s channel has no such setting.") % spec.name
            close_matches = difflib.get_close_matches(key, known_keys, n=1)
            if close_matches or unused_keys is None:
                _reject_key(
                    key, reason + " " + _("Did you mean %s?") % close_matches[0] if close_matches else reason
                )
            unused_keys.append(key)


def _parse_value(key: str, value: Any, field: forms.Field) -> Any:
    """Check the JSON type of `value` first, because a form would coerce a string to a boolean."""
    if isinstance(field, forms.BooleanField):
        if not isinstance(value, bool):
            _reject_key(key, _("It must be true or false, without quotes."))
        return value
    if isinstance(field, forms.IntegerField):
        if isinstance(value, bool) or not isinstance(value, int | float):
            _reject_key(key, _("It must be a number, without quotes."))
        return value
    text = _parse_text(key, "" if value is None else value)
    if isinstance(field, forms.ModelChoiceField) and text:
        if not (agent := Agent.objects.filter(name=text).first()):
            _reject_key(key, _("There is no agent “%s”.") % text)
        return agent.pk
    return text.lower() if key == "language" else text


def _parse_text(key: str, value: Any) -> str:
    """Return `value` as a string. Integers are accepted, because ids are often written without quotes."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        _reject_key(key, _("It must be text, in quotes."))
    return sanitize_text(str(value)).strip()


def _parse_sender_ids(channel: Channel, key: str, value: Any) -> list[str]:
    if value in (None, ""):
        return []
    if key.endswith("Ids") and not isinstance(value, list):
        _reject_key(key, _("It must be a list, in square brackets."))
    ids = [_parse_text(key, item) for item in (value if key.endswith("Ids") else [value])]
    for external_id in ids:
        try:
            check_sender_id(channel, external_id)
        except InvalidRequestError as refusal:
            _reject_key(key, str(refusal))
    return ids


def _get_config_key(name: str) -> str:
    return _CONFIG_KEY_OVERRIDES.get(name) or re.sub(r"_(\w)", lambda match: match[1].upper(), name)


def _format_choices_error(choices: set[str]) -> str:
    return _("It must be one of: %s.") % ", ".join(sorted(choices))


def _reject_key(key: str, reason: str) -> NoReturn:
    raise InvalidRequestError(f"{key}: {reason}")
