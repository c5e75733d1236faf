"""A channel's current state and remedy, computed from the database so that any process can read them."""

from dataclasses import dataclass

import segno
from django.utils.translation import gettext as _

from bridges.models import Channel, Connection
from chat.models import Delivery
from chat.runtime.leases import is_holder_alive

State = Connection.State


@dataclass(frozen=True)
class ChannelStatus:
    state: State
    detail: str
    remedy: str
    qr_text: str = ""

    @property
    def label(self) -> str:
        return str(self.state.label)

    @property
    def ok(self) -> bool:
        return self.state is State.CONNECTED

    @property
    def is_signed_in(self) -> bool:
        return self.state in (State.CONNECTED, State.LIMITED, State.HOLDING)

    @property
    def qr_data_url(self) -> str:
        """The QR code as a data URL, dark on white regardless of the page's theme."""
        if not self.qr_text:
            return ""
        return segno.make_qr(self.qr_text).svg_data_uri(scale=6, light="white")


def get_status(channel: Channel) -> ChannelStatus:
    connection = channel.connection
    state, detail, qr_text = State(connection.state), connection.detail, connection.qr_text
    if not channel.enabled:
        state, detail, qr_text = State.DISABLED, "", ""
    elif not (connection.holder and is_holder_alive(connection.holder)):
        state, detail, qr_text = State.NOT_RUNNING, "", ""
    elif state is State.CONNECTED and (hold_reason := _find_hold_reason(channel)):
        state, detail = State.HOLDING, hold_reason
    # Translate `detail` here, so that an error stored as an English msgid is shown in the reader's language.
    return ChannelStatus(state, _(detail), _get_remedy(channel, state), qr_text)


def _find_hold_reason(channel: Channel) -> str | None:
    held_deliveries = Delivery.objects.filter(state=Delivery.State.HELD, place__on_channel__channel=channel)
    return held_deliveries.filter(rejection_count__gt=0).values_list("error", flat=True).first()


def _get_remedy(channel: Channel, state: State) -> str:
    if state is State.CONNECTED:
        return _("Send it the pairing code to become its owner.") if channel.pairing_code else ""
    return {
        State.CONNECTING: "",
        State.DISABLED: _("Enable it in the admin. Its replies wait until then."),
        State.NOT_RUNNING: _("Start Superchat without --no-bridges, or run the command run_%s.")
        % channel.type,
        State.LIMITED: _("The warning clears once its cause is fixed."),
        State.RECONNECTING: _("Superchat keeps trying by itself, and replies wait."),
        State.BROKEN: _("Saving the channel in the admin makes it try again. Its replies wait."),
        State.SIGNED_OUT: _("Sign in from the panel or with the command run_%s. Replies wait.")
        % channel.type,
        State.SCAN: _("Scan the QR code with your phone."),
        State.SCANNED: _("Confirm the login on your phone."),
        State.PIN: _("Enter the digits that your phone shows."),
        State.HOLDING: _("They go out when you next write in that chat or sign in."),
    }[state]
