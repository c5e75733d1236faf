from django.db import connection
from django.utils.translation import gettext as _

from chat.search.engines import Condition, Scan, get_engine
from chat.search.index import index_pending_messages
from chat.search.words import build_phrase
from chat.utils.errors import InvalidRequestError
from chat.utils.text import collapse_whitespace

MAX_QUERY_CHARACTERS = 500
MAX_SNIPPET_CHARACTERS = 200


def search_messages(
    query: str, limit: int, before: int | None = None, topic: int | None = None, place: int | None = None
) -> list[int]:
    """Return the ids of the newest `limit` messages that contain every term of `query`."""
    if not query.strip():
        raise InvalidRequestError(_("Give some words to search for."))
    if len(query) > MAX_QUERY_CHARACTERS:
        raise InvalidRequestError(_("A search can have at most %d characters.") % MAX_QUERY_CHARACTERS)
    index_pending_messages()
    phrases = {term: build_phrase(term) for term in query.split()}
    indexed_phrases = [phrase for phrase in phrases.values() if phrase]
    conditions: list[Condition] = [
        *((get_engine().CONTAINS_SQL, term) for term, phrase in phrases.items() if not phrase),
        ("m.place_id = %s", place),
        ("EXISTS (SELECT 1 FROM chat_tag WHERE topic_id = %s AND message_id = m.id)", topic),
    ]
    for scan in (
        get_engine().build_scans(indexed_phrases, before)
        if indexed_phrases
        else [Scan("chat_message m", "m.id")]
    ):
        if (
            len(message_ids := _run_scan(scan, [*conditions, (f"{scan.id_expression} < %s", before)], limit))
            == limit
        ):
            break
    return message_ids


def _run_scan(scan: Scan, conditions: list[Condition], limit: int) -> list[int]:
    active_conditions = [(clause, value) for clause, value in (*scan.conditions, *conditions) if value]
    where_sql = " AND ".join(clause for clause, _value in active_conditions)
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT m.id FROM {scan.source} WHERE {where_sql} ORDER BY {scan.id_expression} DESC LIMIT %s",
            [*(value for _clause, value in active_conditions), limit],
        )
        return [pk for (pk,) in cursor.fetchall()]


def build_snippet(text: str, query: str) -> str:
    lowercase_text = text.lower()
    match_indexes = [index for term in query.lower().split() if (index := lowercase_text.find(term)) >= 0]
    start = max(min(match_indexes, default=0) - MAX_SNIPPET_CHARACTERS // 4, 0)
    end = start + MAX_SNIPPET_CHARACTERS
    return "…" * bool(start) + collapse_whitespace(text[start:end]) + "…" * (end < len(text))
