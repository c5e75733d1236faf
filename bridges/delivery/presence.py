"""Best-effort progress indicators for turns: typing, reactions, previews and ticket threads."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from bridges.actions.connections import ChannelLeaseLostError, Lease
from bridges.actions.presence import (
    create_preview,
    delete_preview,
    record_preview_id,
    record_reaction,
    record_thread,
)
from bridges.delivery.queue import query_pending_place_ids
from bridges.delivery.reactions import get_outdated_reactions
from bridges.delivery.retries import get_retry_delay, log_unexpected_error
from bridges.models import Channel, PendingThread, Preview
from bridges.transport import (
    DeliveryBlockedError,
    PermanentError,
    ReactionStatus,
    SupportsPreviews,
    SupportsReactions,
    SupportsThreads,
    SupportsTyping,
    TransientError,
    Transport,
    TransportError,
)
from chat.models import Approval, Delivery, Turn
from chat.runtime.counters import ChangeType
from chat.runtime.notifications import Listener, subscribe
from chat.runtime.supervisor import run_with_retry
from chat.utils.compiled_queries import compiled_query

DEBOUNCE_SECONDS = 0.1  # Imperceptible to users, and lets a fast reply be sent first.
TYPING_INTERVAL_SECONDS = 5.0
PREVIEW_DELAY_SECONDS = 4.0
PREVIEW_INTERVAL_SECONDS = 1.5
MAX_PREVIEW_CHARACTERS = 4000
_FENCE_PATTERN = re.compile(r"^ *```", re.MULTILINE)

# Updates one indicator. Returns the seconds until the next refresh, or None to wait for a notification.
RefreshCallback = Callable[[], Awaitable[float | None]]


async def show_presence(channel: Channel, lease: Lease, transport: Transport) -> None:
    listeners = {refresh: Listener() for refresh in _build_refresh_callbacks(channel, lease, transport)}
    with subscribe(ChangeType.PROGRESS) as progress_listener:
        async with asyncio.TaskGroup() as task_group:
            for refresh, listener in listeners.items():
                task_group.create_task(_run_refresh_loop(channel, refresh, listener))
            while listeners:
                await progress_listener.wait()
                await asyncio.sleep(DEBOUNCE_SECONDS)
                await progress_listener.wait(0)
                for listener in listeners.values():
                    listener.wake()


def _build_refresh_callbacks(
    channel: Channel, lease: Lease, transport: Transport
) -> Iterator[RefreshCallback]:
    if isinstance(transport, SupportsTyping):
        yield TypingIndicator(channel, transport).refresh
    if isinstance(transport, SupportsReactions):
        yield partial(_refresh_reactions, lease, transport)
    if isinstance(transport, SupportsPreviews):
        yield PreviewUpdater(channel, lease, transport).refresh
    if isinstance(transport, SupportsThreads):
        yield partial(_open_threads, lease, transport)


async def _run_refresh_loop(channel: Channel, refresh: RefreshCallback, listener: Listener) -> None:
    failure_count = 0
    while True:
        try:
            timeout_seconds = await refresh()
        except ChannelLeaseLostError:
            raise
        except Exception as error:
            if not isinstance(error, TransportError):
                log_unexpected_error(error, channel)
            await asyncio.sleep(
                get_retry_delay(
                    error if isinstance(error, TransientError) else TransientError(""), failure_count
                )
            )
            failure_count += 1
        else:
            failure_count = 0
            await listener.wait(timeout_seconds)


@compiled_query
def _query_running_turns(channel_id: int) -> QuerySet[Turn]:
    running_turns = Turn.objects.filter(
        state=Turn.State.RUNNING, message__place__on_channel__channel=channel_id
    )
    return running_turns.select_related("message__place__on_channel", "ticket").defer("prompt")


@compiled_query
def _query_turn_ids_awaiting_approval() -> QuerySet[Approval, int]:
    return Approval.objects.filter(state=Approval.State.PENDING).values_list("step__turn", flat=True)


@compiled_query
def _query_previews(channel_id: int) -> QuerySet[Preview]:
    return Preview.objects.filter(place__channel=channel_id).select_related("place", "turn")


@compiled_query
def _query_pending_threads(channel_id: int) -> QuerySet[PendingThread]:
    return PendingThread.objects.filter(place__channel=channel_id).select_related("place", "ticket")


def _is_turn_complete(turn: Turn, place_id: int) -> bool:
    """Return whether `turn` has ended and its reply has no open delivery to `place_id`."""
    open_deliveries = Delivery.objects.filter(
        message=turn.reply_id or 0, place=place_id, state__in=Delivery.OPEN
    )
    return turn.state not in Turn.OPEN and not open_deliveries.exists()


class TypingIndicator:
    def __init__(self, channel: Channel, transport: SupportsTyping) -> None:
        self._channel = channel
        self._transport = transport
        self._last_sent_at: dict[int, float] = {}

    async def refresh(self) -> float | None:
        turns, blocked_turn_ids = await run_with_retry(
            lambda: (_query_running_turns(self._channel.pk), _query_turn_ids_awaiting_approval())
        )
        active_turns = [turn for turn in turns if turn.pk not in blocked_turn_ids]
        now = asyncio.get_running_loop().time()
        self._last_sent_at = {
            turn.pk: self._last_sent_at.get(turn.pk, now - TYPING_INTERVAL_SECONDS * 2)
            for turn in active_turns
        }
        for turn in active_turns:
            if now - self._last_sent_at[turn.pk] >= TYPING_INTERVAL_SECONDS:
                self._last_sent_at[turn.pk] = now
                with suppress(PermanentError, DeliveryBlockedError):
                    await self._transport.show_typing(turn.message.place.on_channel.address)
        return (
            min(self._last_sent_at.values(), default=now) + TYPING_INTERVAL_SECONDS - now if turns else None
        )


async def _refresh_reactions(lease: Lease, transport: SupportsReactions) -> float | None:
    updates = await run_with_retry(get_outdated_reactions, lease.channel_id)
    for reaction, status, is_final in updates:
        if status:
            with suppress(PermanentError, DeliveryBlockedError):
                previous_status = (
                    ReactionStatus[reaction.displayed_status] if reaction.displayed_status else None
                )
                await transport.set_reaction_status(
                    reaction.place.address, reaction.message.external_id, status, previous_status
                )
        await run_with_retry(record_reaction, lease, reaction, status or ReactionStatus.DONE, is_final)
    if updates:
        return DEBOUNCE_SECONDS  # Another batch may be due, or a turn may have ended since the query.
    # Poll while deliveries are open, because cancelling a delivery records no PROGRESS change.
    return (
        TYPING_INTERVAL_SECONDS if await run_with_retry(query_pending_place_ids, lease.channel_id) else None
    )


async def _open_threads(lease: Lease, transport: SupportsThreads) -> None:
    for pending_thread in await run_with_retry(_query_pending_threads, lease.channel_id):
        thread = None
        with suppress(PermanentError, DeliveryBlockedError):
            thread = await transport.open_thread(
                pending_thread.place.address, pending_thread.remote_id, str(pending_thread.ticket)
            )
        await run_with_retry(record_thread, lease, pending_thread, thread)


class PreviewUpdater:
    """Edits previews at a fixed interval, because a draft changes faster than platform rate limits allow."""

    def __init__(self, channel: Channel, lease: Lease, transport: SupportsPreviews) -> None:
        self._channel = channel
        self._lease = lease
        self._transport = transport
        self._displayed_texts: dict[int, str] = {}
        self._rejected_turn_ids: set[int] = set()
        self._next_edits_at = 0.0

    async def refresh(self) -> float | None:
        turns, blocked_turn_ids, previews, stale_previews = await run_with_retry(self._load_state)
        for preview in stale_previews:
            await self._remove_preview(preview)
        running_turn_ids = {turn.pk for turn in turns}
        self._displayed_texts = {
            pk: text for pk, text in self._displayed_texts.items() if pk in running_turn_ids
        }
        self._rejected_turn_ids &= running_turn_ids
        loop = asyncio.get_running_loop()
        if loop.time() >= self._next_edits_at:
            self._next_edits_at = loop.time() + PREVIEW_INTERVAL_SECONDS / 2
            start_cutoff = timezone.now() - timedelta(seconds=PREVIEW_DELAY_SECONDS)
            for turn in turns:
                if (
                    turn.started_at
                    and turn.started_at <= start_cutoff
                    and turn.pk not in self._rejected_turn_ids
                ):
                    await self._update_preview(
                        turn, _build_preview_text(turn, turn.pk in blocked_turn_ids), previews.get(turn.pk)
                    )
        return PREVIEW_INTERVAL_SECONDS if turns or previews else None

    def _load_state(self) -> tuple[list[Turn], list[int], dict[int | None, Preview], list[Preview]]:
        previews = _query_previews(self._channel.pk)
        stale_previews = [
            preview
            for preview in previews
            if not preview.turn or _is_turn_complete(preview.turn, preview.place_id)
        ]
        active_previews = {preview.turn_id: preview for preview in previews if preview not in stale_previews}
        return (
            _query_running_turns(self._channel.pk),
            _query_turn_ids_awaiting_approval(),
            active_previews,
            stale_previews,
        )

    async def _update_preview(self, turn: Turn, text: str, preview: Preview | None) -> None:
        if text == self._displayed_texts.get(turn.pk):
            return
        if preview := preview or await run_with_retry(create_preview, self._lease, turn):
            try:
                await self._post_preview(preview, turn.message.place.on_channel.address, text)
                self._displayed_texts[turn.pk] = text
            except PermanentError, DeliveryBlockedError:
                self._rejected_turn_ids.add(turn.pk)

    async def _post_preview(self, preview: Preview, address: str, text: str) -> None:
        remote_id = await self._transport.show_preview(address, text, preview.remote_id, preview.nonce)
        if remote_id != preview.remote_id:
            preview.remote_id = remote_id
            await run_with_retry(record_preview_id, preview, remote_id)

    async def _remove_preview(self, preview: Preview) -> None:
        with suppress(PermanentError, DeliveryBlockedError):
            # The preview may exist although its id was not stored. Posting the same nonce returns the id.
            if not preview.remote_id:
                await self._post_preview(preview, preview.place.address, "…")
            await self._transport.remove_preview(preview.place.address, preview.remote_id)
        await run_with_retry(delete_preview, preview)


def _build_preview_text(turn: Turn, is_awaiting_approval: bool) -> str:
    if is_awaiting_approval:
        status_text = _("Waiting for an approval…")
    elif turn.activity:
        status_text = _("Working: `%s`") % turn.activity.replace("`", "'")
    else:
        status_text = "" if turn.draft.strip() else _("Working…")
    return "\n\n".join(
        filter(
            None, [turn.ticket.label if turn.ticket else "", _get_draft_tail(turn.draft).strip(), status_text]
        )
    )


def _get_draft_tail(draft: str) -> str:
    """Return the last `MAX_PREVIEW_CHARACTERS` of `draft`, which bounds the cost of rendering a preview."""
    head, tail = draft[:-MAX_PREVIEW_CHARACTERS], draft[-MAX_PREVIEW_CHARACTERS:]
    is_inside_code_block = len(_FENCE_PATTERN.findall(head)) % 2
    return f"```\n{tail}" if is_inside_code_block else tail
