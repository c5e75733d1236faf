import pytest
from django.db import connection
from hypothesis import given, settings
from hypothesis import strategies as st

from chat.dispatch.actions import claim_turns, finish_turn
from chat.models import Agent, Delivery, Turn
from chat.search.words import build_phrase, tokenize_text
from chat.stream.deliveries import retry_delivery, update_deliveries
from chat.stream.messages import delete_message, update_message_text
from chat.turns.actions import TurnOutcome, retry_turn
from tests.support.stream import GUEST, make_place, send_message

TEXTS = [
    "请看下首页的设计稿",
    "Deployment of load_user_data failed",
    "Équipe ＡＰＩ v2.5",
    "修复bug了 🎉",
    "页首",
]


def get_result_texts(response):
    return [message["text"] for message in response.json()["messages"]]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("首页", [0]),
        ("首", [4, 0]),
        ("稿", [0]),
        ("首页的设计", [0]),
        ("设计 首页", [0]),
        ("首设", []),
        ("deploy FAILED", [1]),
        ("load_user_data", [1]),
        ("user_load", []),
        ("equipe api", [2]),
        ("v2.5", [2]),
        ("修复bug", [3]),
        ("🎉", [3]),
        ('" OR NOT * ( %', []),
    ],
)
def test_search_finds_english_and_chinese(get, query, expected):
    for text in TEXTS:
        send_message(text)
    assert get_result_texts(get("search", q=query)) == [TEXTS[index] for index in expected]


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("首页设计", min_size=1, max_size=8), st.text("首页设计", min_size=1, max_size=4))
def test_a_chinese_term_is_found_exactly_where_it_occurs(text, term):
    words = " ".join(build_phrase(term).words)
    assert (f" {words}" in f" {' '.join(tokenize_text(text))}") == (term in text)


def test_only_places_with_messages_are_listed(get):
    _, second_place, _, fourth_place, _ = map(make_place, "abcde")
    send_message("one", second_place)
    send_message("two", fourth_place)
    assert [place["name"] for place in get("places").json()["places"]] == ["b", "d"]


def test_search_filters_pages_and_follows_edits_and_deletions(get):
    phone_place = make_place()
    first_message, second_message, third_message = (
        send_message("@web apple one"),
        send_message("apple two", phone_place),
        send_message("x " * 300 + "apple three"),
    )
    assert get_result_texts(get("search", q="apple", topic=first_message.get_topics()[0].public_id)) == [
        "apple one"
    ]
    [place] = [entry for entry in get("places").json()["places"] if entry["name"] == "phone"]
    assert get_result_texts(get("search", q="apple", place=place["id"])) == ["apple two"]
    page = get("search", q="apple", limit=1).json()
    assert (page["hasOlder"], page["messages"][0]["snippet"][-15:]) == (True, "x x apple three")
    assert get_result_texts(get("search", q="apple", before=third_message.public_id)) == [
        "apple two",
        "apple one",
    ]
    update_message_text(first_message, "pear")
    delete_message(second_message.pk)
    assert (get_result_texts(get("search", q="pear")), len(get_result_texts(get("search", q="apple")))) == (
        ["pear"],
        1,
    )
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM chat_search WHERE rowid = %s", [second_message.pk])
        assert cursor.fetchone() == (0,)
    assert get("search", q=" ").status_code == 400


def end_next_turn(state, text=""):
    [job] = claim_turns("holder", ())
    finish_turn(job.turn, TurnOutcome(state, text, cause="a fault"))
    return job.turn


def test_reading_one_view_leaves_the_others_unread(get, post):
    Agent.objects.create(name="any", type="model")
    place = make_place()
    send_message("my own")
    tagged_message, _, last_message = (
        send_message(text, place, GUEST) for text in ("@web @ui one", "two", "@web three")
    )
    web, ui = (topic.public_id for topic in tagged_message.get_topics())
    assert get("attention").json()["unread"] == {"all": 3, "untagged": 1, "topics": {web: 2, ui: 1}}
    unread = post("attention/read", id=last_message.public_id, topic=ui).json()["unread"]
    assert unread == {"all": 2, "untagged": 1, "topics": {web: 1}}
    assert post("attention/read", id=last_message.public_id).json()["unread"]["all"] == 0


def test_reading_from_a_message_leaves_the_earlier_ones_unread(get, post):
    Agent.objects.create(name="any", type="model")
    place = make_place()
    _, first_message, last_message, _ = (
        send_message(text, place, GUEST) for text in ("@web one", "two", "three", "@web four")
    )
    unread = post("attention/read", **{"from": first_message.public_id, "id": last_message.public_id}).json()[
        "unread"
    ]
    assert (unread["all"], unread["untagged"]) == (2, 0)


def test_failures_and_questions_need_attention_until_they_are_resolved(get, post):
    def get_attention_types():
        return [message["need"] for message in get("attention").json()["needsYou"]]

    Agent.objects.create(name="any", type="model")
    send_message("hello", make_place())
    failed_turn = end_next_turn(Turn.State.FAILED)
    assert get_attention_types() == ["failure"]
    retry_turn(failed_turn.pk)
    end_next_turn(Turn.State.DONE, "How can I help?")
    assert get_attention_types() == []
    update_deliveries(
        Delivery.objects.filter(pk=(last_delivery := Delivery.objects.last()).pk), state="failed"
    )
    assert get_attention_types() == ["undelivered"]
    retry_delivery(last_delivery.pk)

    send_message("start a new worker to paint it")
    ticket_number = end_next_turn(Turn.State.DONE, "**Red or blue?**").ticket_id
    assert get_attention_types() == ["question"]
    send_message(f"#{ticket_number} blue")
    end_next_turn(Turn.State.INTERRUPTED)
    [interrupted_message] = get("attention").json()["needsYou"]
    assert post("attention/dismiss", id=interrupted_message["id"]).json()["needsYou"] == []


def test_search_reaches_old_messages_and_the_end_of_a_long_one(get, monkeypatch):
    monkeypatch.setattr("chat.search.engines.PostgresqlEngine.RECENT_ROW_COUNT", 2)
    texts = ["internationalisation", "internationally", "word " * 19_000 + "last words", "a", "b", "c"]
    for text in texts:
        send_message(text)
    assert get_result_texts(get("search", q="internationalis")) == texts[:1]
    assert get_result_texts(get("search", q="internat")) == texts[1::-1]
    assert get_result_texts(get("search", q="last-word")) == texts[2:3]
    assert get_result_texts(get("search", q="words-last")) == []
