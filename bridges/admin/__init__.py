from bridges.admin.channels import ChannelAdmin
from bridges.admin.senders import SenderAdmin

__all__ = ["ChannelAdmin", "SenderAdmin"]
