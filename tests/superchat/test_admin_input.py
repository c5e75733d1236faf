"""Every registered ModelAdmin handles invalid IDs and numbers without a server error."""

import pytest
from django.contrib import admin
from django.urls import reverse

from bridges.configuration.importer import import_channel
from chat.models import Agent, Decision, Message
from chat.turns.actions import stop_turn
from tests.support.stream import make_place, send_message
from tests.support.urls import list_paths

OVERSIZED_ID = "9" * 30
INVALID_IDS = ("abc", "", "1.5", OVERSIZED_ID, f"-{OVERSIZED_ID}", str(2**63), "9" * 5_000)
LOOKUPS = ("exact", "in", "gt", "range")

parametrize_admin_models = pytest.mark.parametrize(
    "model", admin.site._registry, ids=lambda model: model._meta.model_name
)


@pytest.fixture(autouse=True)
def sample_rows(db):
    Agent.objects.create(name="m", type="model", base_url="http://127.0.0.1:9/v1", model="m")
    import_channel({"id": "d", "type": "discord", "channel": "5", "botToken": "t", "ownerUserId": "7"})
    stop_turn(send_message("@web start a new worker to say hi", make_place()).turns.get().pk)
    Decision.objects.create(message=send_message("hello"))


def get_changelist_url(model):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")


@parametrize_admin_models
def test_an_action_on_an_invalid_id_changes_nothing(admin_client, admin_user, rf, model):
    request = rf.get("/")
    request.user = admin_user
    original_rows = list(model.objects.order_by("pk").values())
    for action in admin.site.get_model_admin(model).get_actions(request) or ["none"]:
        for invalid_value in INVALID_IDS:
            form_data = {"action": action, "_selected_action": invalid_value, "post": "yes"}
            assert admin_client.post(get_changelist_url(model), form_data, follow=True).status_code == 200
    assert list(model.objects.order_by("pk").values()) == original_rows


@parametrize_admin_models
def test_a_changelist_handles_invalid_query_parameters(admin_client, model):
    queries = [{name: OVERSIZED_ID} for name in ("p", "o", "q")] + [{"id__regex": "("}, {"id__iregex": "("}]
    for field in model._meta.fields:
        if field.primary_key or field.is_relation:
            name = f"{field.name}__id" if field.is_relation else field.name
            queries += [
                {f"{name}__{lookup}": invalid_value}
                for lookup in LOOKUPS
                for invalid_value in ("abc", OVERSIZED_ID, f"1,{OVERSIZED_ID}")
            ]
        elif field.get_internal_type() == "DateTimeField":
            queries += [{f"{field.name}__{part}": OVERSIZED_ID} for part in ("year", "day__in")]
    for query in queries:
        assert admin_client.get(get_changelist_url(model), query).status_code in (200, 302, 400), query


@parametrize_admin_models
def test_an_invalid_id_in_the_path_causes_no_server_error(admin_client, model):
    for invalid_value in filter(None, INVALID_IDS):
        for path in set(list_paths(invalid_value)) - set(list_paths()):
            if path.startswith(get_changelist_url(model)):
                for response in (admin_client.get(path), admin_client.post(path)):
                    assert response.status_code in (200, 302, 403, 404, 405), path


def test_a_valid_id_filter_returns_the_matching_rows(admin_client):
    first, *_, last = Message.objects.order_by("pk")
    page = admin_client.get(get_changelist_url(Message), {"id__in": f"{first.pk},{last.pk}"})
    assert set(page.context["cl"].result_list) == {first, last}


def test_an_internal_error_is_not_reported_as_an_invalid_filter(admin_client, monkeypatch):
    monkeypatch.setattr("chat.admin.large_tables.MAX_LOOKAHEAD_PAGES", None)
    with pytest.raises(TypeError):
        admin_client.get(get_changelist_url(Message), {"role__exact": "user"}, follow=True)
