"""Owner actions on channels: save, restart, delete, sign in and sign out."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db.models import F, Q
from django.forms import model_to_dict
from django.utils import timezone
from django.utils.translation import gettext as _

from bridges.actions.duplicates import get_duplicate_error, get_source_and_address
from bridges.actions.places import detach_places, refresh_places
from bridges.actions.turns import stop_channel_turns
from bridges.models import Channel, Connection
from bridges.models.channels import SECRETS_KEY
from bridges.status import get_status
from bridges.transport import SecretField, Settings
from chat.models import Place, Secret, UnreadableSecretError
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.turns.routing import GENERAL_SCOPE
from chat.utils.errors import InvalidRequestError


@action
def save_channel(channel: Channel, settings: Settings) -> None:
    """Save `channel` and restart it if it changed. `settings` is the transport form's cleaned data."""
    previous_channel = Channel.objects.filter(pk=channel.pk).first() if channel.pk else None
    previous_settings = _get_readable_settings(previous_channel)
    if previous_channel:
        channel.code, channel.secret_options = previous_channel.code, previous_channel.secret_options
    _store_settings(channel, settings)
    connection = Connection.objects.get_or_create(channel=channel)[0]
    if previous_channel and previous_channel.transport != channel.transport:
        detach_places(channel)
        channel.senders.all().delete()
        delete_login(connection)
        _reset_cursors(channel)
    elif previous_settings and get_source_and_address(
        channel.spec, previous_settings
    ) != get_source_and_address(channel.spec, settings):
        _reset_cursors(channel)
    if previous_channel and previous_channel.private and not channel.private:
        stop_channel_turns(channel.pk, Q(message__place__group=True, session__scope=GENERAL_SCOPE))
    refresh_places(channel)
    has_changed = (
        not previous_channel
        or model_to_dict(previous_channel) != model_to_dict(channel)
        or previous_settings != settings
    )
    if has_changed or connection.state == Connection.State.BROKEN:
        restart_channel(channel)


def _get_readable_settings(channel: Channel | None) -> Settings:
    with suppress(UnreadableSecretError):
        return channel.decrypt_settings() if channel else {}
    return {}


def _store_settings(channel: Channel, settings: Settings) -> None:
    spec = channel.spec
    secret_names = {name for name, field in spec.form().fields.items() if isinstance(field, SecretField)}
    secrets = {name: value for name, value in settings.items() if name in secret_names and value}
    channel.options = {name: value for name, value in settings.items() if name not in secret_names}
    channel.secret_options = _store_secret({SECRETS_KEY: secrets} if secrets else {}, channel.secret_options)
    channel.type = spec.type
    channel.requires_pairing = spec.requires_pairing and spec.can_receive(settings)
    if channel.is_default:
        Channel.objects.exclude(pk=channel.pk).update(is_default=False)
        Place.objects.exclude(on_channel__channel=channel.pk).update(is_default=False)
    channel.save()


def _store_secret(value: Mapping[str, Any], secret: Secret | None) -> Secret | None:
    if value:
        return Secret.store_value(dict(value), secret)
    if secret:
        Secret.objects.filter(pk=secret.pk).delete()
    return None


def _reset_cursors(channel: Channel) -> None:
    Connection.objects.filter(channel=channel).update(cursors={}, account="")
    channel.places.update(last_received_at=None)


@action
def restart_channel(channel: Channel) -> None:
    """Increment the fencing epoch to end the current run. The holder restarts an enabled channel."""
    connection_query = Connection.objects.filter(channel=channel)
    connection_query.update(epoch=F("epoch") + 1, **build_state_fields(Connection.State.CONNECTING))
    if not channel.enabled:
        connection_query.update(holder="", is_login_requested=False)
    record_change(ChangeType.CONFIG, ChangeType.CONNECTIONS)


def build_state_fields(state: Connection.State) -> dict[str, object]:
    return {"state": state, "state_changed_at": timezone.now(), "detail": "", "qr_text": "", "pin": ""}


@action
def delete_channel(channel: Channel) -> None:
    """Delete `channel` and its secrets, and cancel its open deliveries. Its messages are kept."""
    if not (stored_channel := Channel.objects.select_related("connection").filter(pk=channel.pk).first()):
        return
    detach_places(stored_channel)
    delete_login(stored_channel.connection)
    Secret.objects.filter(pk=stored_channel.secret_options_id or 0).delete()
    stored_channel.delete()
    record_change(ChangeType.CONFIG, ChangeType.CONNECTIONS)


def store_login(connection: Connection, credentials: Mapping[str, Any]) -> None:
    connection.credentials = _store_secret(credentials, connection.credentials)
    connection.save(update_fields=["credentials"])


def delete_login(connection: Connection) -> None:
    store_login(connection, {})
    Connection.objects.filter(pk=connection.pk).update(account="")


@action
def request_login(channel_id: int) -> None:
    """Enable the channel and request a QR login, unless the channel is already signed in."""
    channel = Channel.objects.select_related("connection").get(pk=channel_id)
    connection = channel.connection
    if get_status(channel).is_signed_in:
        return
    is_idle = not channel.enabled or connection.state in Connection.TERMINAL_STATES
    if not channel.enabled:
        settings = _get_readable_settings(channel)
        if settings and (error := get_duplicate_error(channel.spec, settings, Channel.objects.all())):
            raise InvalidRequestError(error)
        channel.enabled = True
        channel.save(update_fields=["enabled"])
        refresh_places(channel)
    Connection.objects.filter(pk=connection.pk).update(is_login_requested=channel.spec.supports_login)
    if is_idle:
        restart_channel(channel)


@action
def submit_pin(channel: Channel, raw_pin: str) -> None:
    pin = "".join(raw_pin.split())
    if not (pin.isascii() and pin.isdecimal() and len(pin) <= 16):
        raise InvalidRequestError(_("The PIN is the digits that your phone shows."))
    if not Connection.objects.filter(channel=channel, state=Connection.State.PIN).update(pin=pin):
        raise InvalidRequestError(_("This channel is not waiting for a PIN."))
    record_change(ChangeType.CONNECTIONS)


@action
def sign_out(channel: Channel) -> None:
    """Delete the saved login, or cancel the login in progress. Open deliveries are kept."""
    if not channel.spec.supports_login:
        raise InvalidRequestError(
            _("Superchat holds no login for this channel. Disable it in the admin to stop it.")
        )
    delete_login(Connection.objects.get(channel=channel))
    restart_channel(channel)
    state_fields = build_state_fields(Connection.State.SIGNED_OUT)
    Connection.objects.filter(channel=channel).update(is_login_requested=False, **state_fields)
