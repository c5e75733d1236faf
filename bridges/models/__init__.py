from bridges.models.channels import Channel, Connection
from bridges.models.places import ChannelPlace, PendingThread, Preview, Reaction, RemoteMessage
from bridges.models.senders import Sender

__all__ = [
    "Channel",
    "ChannelPlace",
    "Connection",
    "PendingThread",
    "Preview",
    "Reaction",
    "RemoteMessage",
    "Sender",
]
