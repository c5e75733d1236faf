"""The permissions that the bot requires in a channel, and detection of missing permissions."""

from collections.abc import Collection, Sequence
from functools import reduce
from operator import or_

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from bridges.platforms.discord.api import DiscordApi
from bridges.platforms.discord.payloads import DiscordChannel, DiscordRole

_ADMINISTRATOR_BIT = 1 << 3
_EMBED_LINKS_BIT, _CREATE_PUBLIC_THREADS_BIT = 1 << 14, 1 << 35
_REQUIRED_PERMISSIONS = {
    1 << 10: gettext_lazy("View Channel"),
    1 << 16: gettext_lazy("Read Message History"),
    1 << 11: gettext_lazy("Send Messages"),
    1 << 38: gettext_lazy("Send Messages in Threads"),
    1 << 15: gettext_lazy("Attach Files"),
    1 << 6: gettext_lazy("Add Reactions"),
}


def build_invite_url(application_id: str) -> str:
    bits = sum(_REQUIRED_PERMISSIONS) | _EMBED_LINKS_BIT | _CREATE_PUBLIC_THREADS_BIT
    return f"https://discord.com/oauth2/authorize?client_id={application_id}&scope=bot&permissions={bits}"


async def describe_missing_permissions(
    api: DiscordApi, channel: DiscordChannel, roles: Sequence[DiscordRole]
) -> str:
    """Compute missing permissions from `roles`: without Read Message History, reads silently return []."""
    if channel.is_thread:
        channel = await api.get_channel(channel.parent_id, bypass_cache=True)
    bot_user = await api.get_current_user()
    granted_bits = _compute_permissions(
        channel, roles, await api.get_bot_role_ids(channel.guild_id), bot_user.id
    )
    missing_names = [str(name) for bit, name in _REQUIRED_PERMISSIONS.items() if not granted_bits & bit]
    if not missing_names:
        return ""
    params = {"channel": channel.name, "permissions": ", ".join(missing_names)}
    return _("In #%(channel)s the bot lacks: %(permissions)s. Allow them in the channel's settings.") % params


def _compute_permissions(
    channel: DiscordChannel, roles: Sequence[DiscordRole], role_ids: Collection[str], user_id: str
) -> int:
    everyone_role_id = channel.guild_id  # The @everyone role has the same id as the guild.
    granted_bits = reduce(
        or_, (role.permissions for role in roles if role.id in {everyone_role_id, *role_ids}), 0
    )
    if granted_bits & _ADMINISTRATOR_BIT:
        return sum(_REQUIRED_PERMISSIONS)
    for target_ids in ([everyone_role_id], role_ids, [user_id]):
        overwrites = [overwrite for overwrite in channel.overwrites if overwrite.id in target_ids]
        granted_bits &= ~reduce(or_, (overwrite.deny for overwrite in overwrites), 0)
        granted_bits |= reduce(or_, (overwrite.allow for overwrite in overwrites), 0)
    return granted_bits
