"""Actions that store reactions, previews and threads, so that a restart leaves none of them stale."""

from bridges.actions.connections import Lease
from bridges.actions.places import get_or_create_place, link_thread_to_ticket
from bridges.models import ChannelPlace, PendingThread, Preview, Reaction
from bridges.transport import Conversation, ReactionStatus
from chat.models import Turn
from chat.runtime.actions import action

# Every refresh scans all `Reaction` rows, so older FAILED rows are deleted and never updated again.
MAX_RETRIABLE_REACTIONS = 100


@action
def record_reaction(lease: Lease, reaction: Reaction, status: ReactionStatus, is_final: bool) -> None:
    lease.get_connection()
    reaction_query = Reaction.objects.filter(pk=reaction.pk)
    if is_final:
        reaction_query.delete()
    else:
        reaction_query.update(displayed_status=status.name)
    if status is ReactionStatus.FAILED:
        failed_reactions = Reaction.objects.filter(
            place__channel=lease.channel_id, displayed_status=status.name
        ).order_by("-pk")
        Reaction.objects.filter(
            pk__in=list(failed_reactions.values_list("pk", flat=True)[MAX_RETRIABLE_REACTIONS:])
        ).delete()


@action
def create_preview(lease: Lease, turn: Turn) -> Preview | None:
    lease.get_connection()
    place = ChannelPlace.objects.filter(pk=turn.message.place_id).first()
    if place and Turn.objects.filter(pk=turn.pk, state=Turn.State.RUNNING).exists():
        return Preview.objects.get_or_create(place=place, turn=turn)[0]
    return None


@action
def record_preview_id(preview: Preview, remote_id: str) -> None:
    """Store `remote_id` without checking the lease: the next holder needs it to remove the preview."""
    Preview.objects.filter(pk=preview.pk).update(remote_id=remote_id)


@action
def delete_preview(preview: Preview) -> None:
    Preview.objects.filter(pk=preview.pk).delete()


@action
def record_thread(lease: Lease, pending_thread: PendingThread, thread: Conversation | None) -> None:
    """Link `thread` to the ticket. `None` means that no thread was created: users use the ticket number."""
    channel = lease.get_connection().channel
    if thread:
        link_thread_to_ticket(channel, get_or_create_place(channel, thread), pending_thread.ticket_id)
    PendingThread.objects.filter(pk=pending_thread.pk).delete()
