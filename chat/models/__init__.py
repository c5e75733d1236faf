from chat.models.agents import Agent, Permissions
from chat.models.autotag import TaggingRun
from chat.models.catalog import Catalog
from chat.models.machines import CommitRecord, Heartbeat, Machine, SavedDiff
from chat.models.places import Delivery, Place
from chat.models.secrets import Secret, UnreadableSecretError
from chat.models.stream import Attachment, Counter, FormerTopicName, Message, Tag, Topic
from chat.models.tickets import Decision, Ticket, TicketMerge, WorkSettings
from chat.models.work import Approval, Session, Step, Turn

__all__ = [
    "Agent",
    "Approval",
    "Attachment",
    "Catalog",
    "CommitRecord",
    "Counter",
    "Decision",
    "Delivery",
    "FormerTopicName",
    "Heartbeat",
    "Machine",
    "Message",
    "Permissions",
    "Place",
    "SavedDiff",
    "Secret",
    "Session",
    "Step",
    "Tag",
    "TaggingRun",
    "Ticket",
    "TicketMerge",
    "Topic",
    "Turn",
    "UnreadableSecretError",
    "WorkSettings",
]
