"""An export keeps a topic's settings, and an import does not silently change where a tag runs."""

import pytest

from chat.inbound.tag_resolution import resolve_tags
from chat.models import FormerTopicName, Topic
from chat.stream.topics import delete_topic, find_or_create_topics, merge_topics, save_topic

FOREIGN_EXPORT = """{"type": "superchat-export", "version": 1}
{"type": "topic", "id": "tp-1", "name": "shop"}
"""


@pytest.fixture
def shop(transactional_db, workspace):
    save_topic(topic := Topic(name="shop", workspace=str(workspace), guests=True))
    return topic


@pytest.fixture
def export_path(tmp_path):
    return tmp_path / "all.jsonl"


def rename_topic(topic, name):
    topic.name = name
    save_topic(topic)


def test_an_export_keeps_sharing_former_names_and_merged_ids(run_command, shop, export_path):
    rename_topic(shop, "store")
    merged_topic, _private = find_or_create_topics(["cart", "private"])
    merge_topics(merged_topic, shop)
    run_command("export_chat", export_path)
    Topic.objects.all().delete()
    FormerTopicName.objects.all().delete()

    run_command("import_chat", export_path)
    rows = Topic.objects.order_by("pk").values_list("name", "guests", "merged_ids")
    assert list(rows) == [("store", True, [merged_topic.public_id]), ("private", False, [])]
    assert [topic.name for topic in resolve_tags(["Shop"], is_owner=True)] == ["store"]


def test_an_import_names_the_topics_that_lack_their_workspace(run_command, shop, export_path):
    find_or_create_topics(["notes"])
    run_command("export_chat", export_path)
    assert "workspace" not in run_command("import_chat", export_path)
    Topic.objects.all().delete()
    assert run_command("import_chat", export_path).endswith("before you use their tags: shop.\n")
    assert Topic.objects.get(name="shop").workspace == ""


def test_an_import_warns_when_it_reuses_the_name_of_a_deleted_workspace_topic(run_command, shop, export_path):
    export_path.write_text(FOREIGN_EXPORT)
    delete_topic(shop)
    assert run_command("import_chat", export_path).endswith("before you use their tags: shop.\n")


def test_an_import_does_not_take_a_former_name_from_its_workspace(run_command, shop, export_path):
    export_path.write_text(FOREIGN_EXPORT)
    rename_topic(shop, "store")
    assert "New topics: 0." in run_command("import_chat", export_path)
    assert resolve_tags(["shop"], is_owner=True) == [shop]


def test_an_import_changes_no_existing_topic(run_command, shop, export_path):
    rename_topic(shop, "store")
    run_command("export_chat", export_path)
    Topic.objects.update(guests=False)
    find_or_create_topics(["shop"])
    run_command("import_chat", export_path)
    assert not Topic.objects.filter(guests=True).exists() and not FormerTopicName.objects.exists()
