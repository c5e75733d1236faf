import pytest

from chat.agents.actions import save_agent
from chat.dispatch.actions import claim_turns
from chat.models import Agent, Topic
from chat.stream.topics import delete_topic, find_or_create_topics, merge_topics, save_topic
from tests.support.stream import send_message


@pytest.mark.parametrize(
    "remove_topic",
    [delete_topic, lambda topic: merge_topics(topic, *find_or_create_topics(["other"]))],
    ids=["deleted", "merged"],
)
def test_a_waiting_message_keeps_its_workspace_after_its_topic_is_removed(db, remove_topic):
    save_agent(Agent(name="pi", type="pi", workspace="/src/app"))
    save_topic(topic := Topic(name="web", workspace="/src/web"))
    send_message("@web delete the build folder")
    remove_topic(topic)
    assert [job.workspace for job in claim_turns("holder", ())] == ["/src/web"]
