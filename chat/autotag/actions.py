from django.db.models import Max, QuerySet
from django.utils.translation import gettext as _

from chat.autotag.batches import Batch, Labels, get_taggable_messages
from chat.catalog.entries import get_oneshot_agents
from chat.models import Agent, Message, TaggingRun, Topic
from chat.runtime.actions import action, record_change
from chat.runtime.counters import ChangeType
from chat.runtime.masking import get_masker
from chat.stream.messages import replace_tags
from chat.utils.errors import InvalidRequestError
from chat.utils.text import sanitize_text

REPLY_BATCH_SIZE = 50


def get_active_runs() -> QuerySet[TaggingRun]:
    return TaggingRun.objects.filter(state=TaggingRun.State.RUNNING)


def filter_leased_run(run: TaggingRun) -> QuerySet[TaggingRun]:
    """Empty after a cancellation or a lease takeover, which fences further writes for `run`."""
    return get_active_runs().filter(pk=run.pk, holder=run.holder)


def get_tagging_agent() -> Agent:
    if not Topic.objects.exists():
        raise InvalidRequestError(_("There are no topics to tag with. Add one first."))
    if not (agent := get_oneshot_agents().first()):
        raise InvalidRequestError(
            _("Auto-tagging needs an agent other than a pi that is open in a terminal.")
        )
    return agent


@action
def start_tagging() -> TaggingRun:
    """Create a run, or return the active run if one exists."""
    if run := get_active_runs().first():
        return run
    get_tagging_agent()
    return TaggingRun.objects.create(
        started_at_change=record_change(ChangeType.TAGGING),
        cursor=(Message.objects.aggregate(last=Max("pk"))["last"] or 0) + 1,
        total=get_taggable_messages().count(),
    )


@action
def cancel_tagging() -> bool:
    """Cancel the active run. Tags that are already assigned are kept."""
    if cancelled_count := get_active_runs().update(state=TaggingRun.State.CANCELLED):
        record_change(ChangeType.TAGGING)
    return bool(cancelled_count)


@action
def claim_run(run_id: int, holder: str, expected_holder: str) -> TaggingRun | None:
    is_claimed = get_active_runs().filter(pk=run_id, holder=expected_holder).update(holder=holder)
    return get_active_runs().first() if is_claimed else None


@action
def store_labels(claimed_run: TaggingRun, batch: Batch, labels: Labels) -> None:
    if not (run := filter_leased_run(claimed_run).first()):
        return
    topics = Topic.objects.in_bulk({pk for topic_ids in labels.values() for pk in topic_ids})
    for message in _get_untagged_messages(run).filter(pk__in=labels):
        if message_topics := [topics[pk] for pk in labels[message.pk] if pk in topics]:
            replace_tags(message, message_topics)
            run.tagged += 1
    run.tagged += _inherit_tags(_get_untagged_replies(run).filter(reply_to__in=labels))
    run.cursor = min(batch.messages.values())
    run.read = min(run.read + len(batch.messages), run.total)
    run.save()
    record_change(ChangeType.TAGGING)


@action
def tag_remaining_replies(claimed_run: TaggingRun) -> bool:
    """Tag one batch of replies to messages tagged outside this run. Return whether more may remain."""
    if not (run := filter_leased_run(claimed_run).first()):
        return False
    if tagged_count := _inherit_tags(_get_untagged_replies(run)[:REPLY_BATCH_SIZE]):
        filter_leased_run(run).update(tagged=run.tagged + tagged_count)
        record_change(ChangeType.TAGGING)
    return bool(tagged_count)


@action
def end_run(run: TaggingRun, error: str) -> None:
    if error:
        filter_leased_run(run).update(
            state=TaggingRun.State.FAILED, error=sanitize_text(get_masker().mask(error))
        )
    else:
        # Messages that were tagged or deleted during the run are not counted in `read`.
        filter_leased_run(run).update(state=TaggingRun.State.DONE, read=run.total)
    record_change(ChangeType.TAGGING)


def _get_untagged_messages(run: TaggingRun) -> QuerySet[Message]:
    return Message.objects.filter(tagged=False, tags_revision__lt=run.started_at_change).only("tagged")


def _get_untagged_replies(run: TaggingRun) -> QuerySet[Message]:
    replies = _get_untagged_messages(run).filter(reply_to__tagged=True).exclude(role=Message.Role.USER)
    return replies.select_related("reply_to").only("tagged", "reply_to__tagged")


def _inherit_tags(replies: QuerySet[Message]) -> int:
    for reply in replies:
        assert reply.reply_to
        replace_tags(reply, reply.reply_to.get_topics())
    return len(replies)
