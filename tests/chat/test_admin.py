import pytest
from django.contrib import admin
from django.urls import reverse

from chat.models import Agent, Decision, Delivery, Message, Secret, Topic, Turn
from chat.turns.actions import stop_turn
from tests.support.stream import get_turn_state, make_place, send_message

ENDPOINT_FORM_DATA = {
    "name": "gpt",
    "type": "model",
    "model": "m",
    "base_url": "http://127.0.0.1:9/v1",
    "permissions": "ask",
    "enabled": "on",
}
PI_FORM_DATA = {"name": "pi", "type": "pi", "permissions": "ask", "enabled": "on"}


def get_admin_url(model, page, *arguments):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=arguments)


def get_form_errors(response):
    return dict(response.context["adminform"].form.errors)


def test_every_admin_page_opens_and_escapes_user_text(admin_client):
    markup = "<script>alert(1)</script>"
    stop_turn(send_message(markup, make_place(markup), tags=[markup]).turns.get().pk)
    admin_client.post(get_admin_url(Agent, "add"), ENDPOINT_FORM_DATA | {"name": markup})
    for model in (Agent, Topic, Message, Turn, Delivery):
        assert admin.site.is_registered(model)
        pages = [
            get_admin_url(model, "changelist"),
            get_admin_url(model, "changelist") + ("?q=stopped" if model is Delivery else "?q=alert"),
        ]
        for page in [*pages, get_admin_url(model, "change", model.objects.first().pk)]:
            html = admin_client.get(page).content.decode()
            assert "&lt;script&gt;alert" in html, page
            assert markup not in html


def test_a_long_filtered_list_has_a_bounded_count_and_paginates_to_its_end(admin_client, monkeypatch):
    monkeypatch.setattr("chat.admin.large_tables.MAX_LOOKAHEAD_PAGES", 2)
    monkeypatch.setattr(admin.site.get_model_admin(Turn), "list_per_page", 2)
    turns = [send_message(f"number {number}").turns.get() for number in range(12)]
    stop_turn(turns.pop(8).pk)

    pages = [
        admin_client.get(get_admin_url(Turn, "changelist"), {"state": turns[0].state, "p": page_number})
        for page_number in range(1, 7)
    ]

    assert [turn for page in pages for turn in page.context["cl"].result_list] == turns[::-1]
    assert "6+ turns" in pages[0].content.decode()
    assert "11 turns" in pages[-1].content.decode()


def test_deliveries_are_found_by_their_message_or_their_error(admin_client):
    for text in ("one", "two"):
        stop_turn(send_message(text, make_place(text)).turns.get().pk)
    first_delivery, second_delivery = Delivery.objects.filter(message__role="agent").order_by("pk")
    Delivery.objects.filter(pk=second_delivery.pk).update(state="failed", error="Missing Access")

    def search_deliveries(term):
        return list(
            admin_client.get(get_admin_url(Delivery, "changelist"), {"q": term}).context["cl"].result_list
        )

    assert (
        search_deliveries("stopped"),
        search_deliveries(first_delivery.message.public_id),
        search_deliveries("missing acc"),
    ) == (
        [second_delivery, first_delivery],
        [first_delivery],
        [second_delivery],
    )


def test_secrets_are_encrypted_never_shown_and_kept_when_not_edited(admin_client):
    admin_client.post(
        get_admin_url(Agent, "add"),
        ENDPOINT_FORM_DATA | {"api_key": "plum-key-1", "env": "MY_TOKEN=pear-2\r\nMODE = dev"},
    )
    page = get_admin_url(Agent, "change", Agent.objects.get().pk)
    html = admin_client.get(page).content.decode()
    ciphertexts = " ".join(Secret.objects.values_list("ciphertext", flat=True))
    assert not any(secret in html + ciphertexts for secret in ("plum-key-1", "pear-2"))
    assert "MY_TOKEN=••••••••\nMODE=dev" in html

    admin_client.post(page, ENDPOINT_FORM_DATA | {"env": "MY_TOKEN=••••••••\nMODE=prod"})
    agent = Agent.objects.get()
    assert (agent.saved_api_key.decrypt(), agent.saved_env.decrypt()) == (
        "plum-key-1",
        {"MY_TOKEN": "pear-2", "MODE": "prod"},
    )
    admin_client.post(page, ENDPOINT_FORM_DATA | {"delete_api_key": "on"})
    assert Agent.objects.get().saved_api_key.decrypt() == ""


@pytest.mark.parametrize(
    ("values", "field", "expected_error"),
    [
        (ENDPOINT_FORM_DATA | {"model": ""}, "model", "needs this"),
        (ENDPOINT_FORM_DATA | {"base_url": "api.example.org"}, "base_url", "Give a URL"),
        (ENDPOINT_FORM_DATA | {"base_url": "http://me:pw@example.org"}, "base_url", "no password"),
        (ENDPOINT_FORM_DATA | {"api_key": "ｓｋ-1"}, "api_key", "Copy it again"),
        (PI_FORM_DATA | {"api_key": "sk-1"}, "api_key", "its own settings"),
        (PI_FORM_DATA | {"workspace": "project"}, "workspace", "full path"),
        (PI_FORM_DATA | {"workspace": "/no/such/folder"}, "workspace", "does not exist"),
        (PI_FORM_DATA | {"workspace": "~"}, "workspace", "keys or database"),
        (PI_FORM_DATA | {"command": "pi 'open"}, "command", "left open"),
        (PI_FORM_DATA | {"env": "no equals sign"}, "env", "NAME=value"),
    ],
)
def test_an_agent_is_validated_for_its_type(admin_client, values, field, expected_error):
    assert expected_error in get_form_errors(admin_client.post(get_admin_url(Agent, "add"), values))[field][0]
    assert not Agent.objects.exists()


def test_there_is_always_one_default_agent(admin_client):
    def get_default_agent():
        return Agent.objects.get(is_default=True)

    admin_client.post(get_admin_url(Agent, "add"), ENDPOINT_FORM_DATA)
    assert get_default_agent().name == "gpt"
    admin_client.post(
        get_admin_url(Agent, "add"), PI_FORM_DATA | {"is_default": "on", "command": "npx 'my pi'"}
    )
    assert get_default_agent().command == ["npx", "my pi"]
    admin_client.post(get_admin_url(Agent, "change", get_default_agent().pk), PI_FORM_DATA)
    assert Agent.objects.filter(is_default=True).count() == 1


def test_editing_and_deleting_a_message_updates_the_counts(admin_client):
    message = send_message("@web old")
    admin_client.post(
        get_admin_url(Message, "change", message.pk), {"text": "  new\r\ntext", "tag_names": "ui\r\n\r\nWEB"}
    )
    message.refresh_from_db()
    assert (message.text, [topic.name for topic in message.get_topics()]) == ("  new\ntext", ["ui", "web"])
    selection = {"action": "delete_selected", "_selected_action": [message.pk], "post": "yes"}
    admin_client.post(get_admin_url(Message, "changelist"), selection)
    assert (Message.objects.count(), {topic.message_count for topic in Topic.objects.all()}) == (0, {0})


def test_a_topic_name_must_be_unique_and_deleting_a_topic_keeps_its_messages(admin_client):
    [topic] = send_message("@Web hello").get_topics()
    assert (
        "already a topic"
        in get_form_errors(admin_client.post(get_admin_url(Topic, "add"), {"name": "web"}))["name"][0]
    )
    admin_client.post(get_admin_url(Topic, "delete", topic.pk), {"post": "yes"})
    assert (Topic.objects.count(), Message.objects.get().tagged) == (0, False)


def test_turns_and_deliveries_are_read_only_but_can_be_cancelled_and_retried(admin_client):
    message = send_message("hello", make_place())
    delivery = Delivery.objects.get()
    for model, row, get_state, expected in (
        (Turn, message.turns.get(), lambda: get_turn_state(message), ["stopped", "waiting"]),
        (Delivery, delivery, lambda: Delivery.objects.get(pk=delivery.pk).state, ["cancelled", "pending"]),
    ):
        assert admin_client.post(get_admin_url(model, "change", row.pk), {"state": "done"}).status_code == 403
        for action, expected_state in zip(("cancel", "retry"), expected, strict=True):
            admin_client.post(
                get_admin_url(model, "changelist"), {"action": action, "_selected_action": [row.pk]}
            )
            assert get_state() == expected_state


def test_reason_search_covers_only_the_newest_decisions(admin_client, monkeypatch):
    monkeypatch.setattr("chat.admin.tickets.MAX_SEARCHED_DECISIONS", 2)
    reasons = ["Small talk", "More small talk", "A task"]
    for reason in reasons:
        Decision.objects.create(message=send_message("hello"), reason=reason)
    decisions = admin_client.get("/admin/chat/decision/", {"q": "small"}).context["cl"].result_list
    assert [decision.reason for decision in decisions] == ["More small talk"]
