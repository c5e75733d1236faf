"""Checks of each channel's connection status and platform configuration."""

from collections.abc import Iterator

from django.utils.translation import gettext as _

from bridges.models import Channel, Connection
from bridges.status import get_status
from bridges.transport import TransportError
from chat.models import UnreadableSecretError
from superchat.doctor.results import CheckResult, report_error, report_note, report_ok

State = Connection.State
ERROR_STATES = (State.BROKEN, State.RECONNECTING, State.SIGNED_OUT)


def check_channel(channel: Channel) -> Iterator[CheckResult]:
    status = get_status(channel)
    status_text = f"{status.label}. {status.detail}".strip()
    if status.state is State.DISABLED:
        yield report_note(status_text, status.remedy)
        return
    try:
        yield from _check_configuration(channel, is_running=status.state is not State.NOT_RUNNING)
    except (TransportError, UnreadableSecretError) as error:
        yield report_error(str(error))
    if status.ok:
        yield report_ok(status_text)
    else:
        yield (report_error if status.state in ERROR_STATES else report_note)(status_text, status.remedy)
    if channel.pairing_code:
        # Omit the code: it grants ownership, and users paste this output into support requests.
        yield report_note(_("It has no owner. Send it the pairing code that the panel shows."))


def _check_configuration(channel: Channel, is_running: bool) -> Iterator[CheckResult]:
    spec, settings = channel.spec, channel.decrypt_settings()
    if spec.check_setup:
        report = spec.check_setup(settings)
        yield from map(report_error, report.problems)
        if report.problems and report.invite_url:
            yield report_note(
                _("To invite the bot with the permissions that it needs: %s") % report.invite_url
            )
        elif not report.problems:
            yield report_ok(_("It connects as %s.") % report.account)
    if spec.supports_login and not is_running:
        # Testing the login here could consume messages that the channel would then never receive.
        if channel.connection.decrypt_credentials():
            yield report_note(
                _("It has a saved login. Only the running channel can tell whether that still works.")
            )
        else:
            yield report_error(
                _("It is not signed in. Sign in from the panel or with run_%s.") % channel.type
            )
