"""Setup check results and configuration warnings that the admin shows for a channel."""

from django.contrib import messages
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext as _

from bridges.delivery.retries import log_unexpected_error
from bridges.models import Channel
from bridges.transport import SetupReport, TransportError
from chat.models import UnreadableSecretError


def report_setup(request: HttpRequest, channel: Channel) -> None:
    """Run the setup check and show its result. Makes network requests: call outside a transaction."""
    if not channel.spec.check_setup:
        return
    try:
        report = channel.spec.check_setup(channel.decrypt_settings())
    except (TransportError, UnreadableSecretError) as error:
        report = SetupReport(problems=[str(error)])
    except Exception as error:
        report = SetupReport(problems=[log_unexpected_error(error, channel)])
    lines = []
    if report.account:
        lines.append(_("It connects as %s.") % report.account)
    if not report.problems:
        lines.append(_("The check found nothing missing."))
    invite_link = ""
    if report.invite_url:
        link_template = '<a href="{}" target="_blank" rel="noopener noreferrer">{}</a>'
        invite_link = format_html(link_template, report.invite_url, _("Invite the bot to a server"))
    if lines or invite_link:
        messages.info(request, format_html("{}: {} {}", channel, " ".join(lines), invite_link))
    for problem in report.problems:
        messages.error(request, f"{channel}: {problem}")


def get_channel_warnings(channel: Channel) -> list[str]:
    warnings = [str(channel.spec.login_warning)] if channel.spec.login_warning else []
    if channel.mirror:
        default_place = channel.places.filter(is_default_conversation=True).select_related("place").first()
        if not default_place:
            warnings.append(
                _("Mirror is on, but nothing is mirrored until the channel has a chat of its own.")
            )
        elif not default_place.place.private:
            warnings.append(
                _("Mirror is on in a chat that is not private: others will read your panel's replies.")
            )
    if (
        channel.is_default
        and channel.places.filter(is_default_conversation=True, place__private=False).exists()
    ):
        warnings.append(
            _("The default channel's chat is not private: others will read an attached pi's replies.")
        )
    return warnings
