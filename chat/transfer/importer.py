"""Importing a file's records into the stream in batches."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from django.core.files.storage import default_storage
from django.utils.translation import gettext as _

from chat.transfer.actions import ImportedMessage, import_messages, import_topic
from chat.transfer.records import ImportItem, MessageRecord, SkippedItem, TopicRecord
from chat.utils import limits
from chat.utils.errors import InvalidRequestError
from chat.utils.storage import store_file

MAX_BATCH_MESSAGES = 500
MAX_BATCH_CHARACTERS = 2_000_000
MAX_SKIP_EXAMPLES = 5


class Importer:
    def __init__(self, on_progress: Callable[[int], None]) -> None:
        self.read_count = self.added_count = self.added_topic_count = self.remapped_count = 0
        self._on_progress = on_progress
        self._skip_counts: Counter[str] = Counter()
        self._skip_examples: dict[str, list[str]] = defaultdict(list)
        self._topic_ids: dict[str, int] = {}
        self._unrouted_topic_names: list[str] = []
        self._remapped_ids: dict[str, str] = {}
        self._batch: list[ImportedMessage] = []
        self._batch_characters = 0

    def import_items(self, items: Iterable[ImportItem]) -> None:
        try:
            for item in items:
                if isinstance(item, MessageRecord):
                    self._queue_message(item)
                elif isinstance(item, TopicRecord):
                    self._import_topic(item)
                else:
                    self._record_skipped_item(item)
            self._store_batch()
        finally:
            _delete_files(self._batch)
        if self._skip_counts and not self.read_count:
            raise InvalidRequestError(
                " ".join([_("No message in it can be read."), *self._describe_skipped_items()])
            )

    def build_report(self) -> list[str]:
        params = {"messages": self.added_count, "topics": self.added_topic_count}
        lines = [_("Imported messages: %(messages)d. New topics: %(topics)d.") % params]
        if self.read_count > self.added_count:
            lines.append(_("Messages that were already here: %d.") % (self.read_count - self.added_count))
        if self.remapped_count:
            lines.append(_("Given a new id, since theirs was taken or too long: %d.") % self.remapped_count)
        if self._unrouted_topic_names:
            warning = _(
                "These topics had their own agent or workspace, and now use the default ones. "
                "Set them in the admin before you use their tags: %s."
            )
            lines.append(warning % ", ".join(self._unrouted_topic_names))
        return lines + self._describe_skipped_items()

    def _describe_skipped_items(self) -> list[str]:
        lines = []
        for reason, count in self._skip_counts.items():
            locations = ", ".join(self._skip_examples[reason] + ["…"] * (count > MAX_SKIP_EXAMPLES))
            params = {"count": count, "reason": reason, "where": locations}
            lines.append(_("Skipped %(count)d. %(reason)s: %(where)s.") % params)
        return lines

    def _record_skipped_item(self, item: SkippedItem) -> None:
        self._skip_counts[item.reason] += 1
        if self._skip_counts[item.reason] <= MAX_SKIP_EXAMPLES:
            self._skip_examples[item.reason].append(item.location)

    def _import_topic(self, record: TopicRecord) -> None:
        try:
            result = import_topic(record)
        except InvalidRequestError as error:
            self._record_skipped_item(SkippedItem(str(error).rstrip("."), record.id))
        else:
            self._topic_ids[record.id] = result.topic.pk
            self.added_topic_count += result.is_new
            if result.lacks_routing:
                self._unrouted_topic_names.append(result.topic.name)

    def _queue_message(self, record: MessageRecord) -> None:
        for _tag in set(record.tags) - self._topic_ids.keys():
            self._record_skipped_item(
                SkippedItem(_("A tag names no topic, so its message goes without it"), record.id)
            )
        topic_ids = list(dict.fromkeys(self._topic_ids[tag] for tag in record.tags if tag in self._topic_ids))
        for _topic in topic_ids[limits.MAX_TAGS :]:
            self._record_skipped_item(
                SkippedItem(_("A tag is beyond a message's limit of %d") % limits.MAX_TAGS, record.id)
            )
        files = [store_file(file.name, file.data) for file in record.files]
        record.files = []  # Release the file contents, to bound the batch's memory.
        self._batch.append(ImportedMessage(record, topic_ids[: limits.MAX_TAGS], files))
        self._batch_characters += len(record.text)
        if len(self._batch) >= MAX_BATCH_MESSAGES or self._batch_characters >= MAX_BATCH_CHARACTERS:
            self._store_batch()

    def _store_batch(self) -> None:
        # Clear `_batch` first: once the action may have committed, an interruption must not delete its files.
        batch, self._batch, self._batch_characters = self._batch, [], 0
        import_messages(batch, self._remapped_ids)
        _delete_files(message for message in batch if not message.is_new)
        self.read_count += len(batch)
        self.added_count += sum(message.is_new for message in batch)
        self.remapped_count += sum(
            message.is_new and message.public_id != message.record.id for message in batch
        )
        self._on_progress(self.read_count)


def _delete_files(messages: Iterable[ImportedMessage]) -> None:
    for message in messages:
        for file in message.files:
            default_storage.delete(file.key)
