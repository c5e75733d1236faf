"""Transport specs by name. The first spec of each type is the admin's default for a new channel."""

from bridges.platforms import discord
from bridges.platforms.wechat import bro, filehelper, ilink
from bridges.transport import TransportSpec

SPECS: dict[str, TransportSpec] = {
    spec.name: spec for spec in (discord.SPEC, ilink.SPEC, filehelper.SPEC, bro.SPEC)
}


def get_specs(channel_type: str) -> list[TransportSpec]:
    return [spec for spec in SPECS.values() if spec.type == channel_type]
