from dataclasses import dataclass

from chat.models import Message


@dataclass(frozen=True)
class Author:
    """A sender and their permissions. The caller has already authenticated the sender."""

    name: str
    id: str = ""  # The user id on the platform.
    owner: bool = False
    approver: bool = False

    def can_stop(self, message: Message) -> bool:
        return self.owner or (message.from_guest and message.sender_id == self.id)
