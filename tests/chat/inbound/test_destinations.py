"""A message never runs with another agent, workspace or permission level than its sender selected."""

import pytest

from chat.agents.actions import delete_agents, save_agent
from chat.attached.actions import acquire_terminal_sessions
from chat.dispatch.actions import (
    claim_turns,
    finish_turn,
    mark_possible_side_effects,
    record_running_step,
    recover_sessions,
)
from chat.dispatch.prompt import build_prompt
from chat.models import Agent, Decision, Step, Topic
from chat.stream.messages import edit_tags
from chat.stream.topics import save_topic
from chat.tickets.orchestrator.actions import AssessmentResult, apply_assessment
from chat.tickets.settings import update_work_settings
from chat.turns.actions import TurnOutcome
from chat.utils.errors import InvalidRequestError
from tests.support.stream import GUEST, get_replies, make_place, send_message


def add_agent(name, agent_type="pi", **fields):
    save_agent(agent := Agent(name=name, type=agent_type, **fields))
    return agent


def add_topic(name, **fields):
    save_topic(topic := Topic(name=name, **fields))
    return topic


def complete_next_turn():
    [job] = claim_turns("holder", ()) or claim_turns("holder", ())
    finish_turn(job.turn, TurnOutcome("done", "ok"))
    return job


@pytest.fixture(autouse=True)
def default_agent(db):
    return add_agent("main", workspace="/src/default", permissions="full", model="openai/gpt-5")


@pytest.fixture
def reader():
    return add_agent("reader", workspace="/src/shop", permissions="read-only", model="x/y")


@pytest.fixture
def shop_ticket():
    add_topic("shop", workspace="/src/shop")
    add_topic("blog", workspace="/src/blog")
    ticket = send_message("@shop start a new worker to fix the header").opened_tickets.get()
    complete_next_turn()
    return ticket


def test_a_channel_reply_keeps_a_topic_whose_agent_is_attached():
    terminal, phone = add_agent("terminal", "attached"), make_place(private=True)
    add_topic("shop", agent=terminal)
    acquire_terminal_sessions(terminal.pk, "holder", "terminal")
    message = send_message("@shop list the build files", phone)
    complete_next_turn()
    send_message("delete them", phone, replied_message=get_replies(message)[0])
    job = complete_next_turn()
    assert (job.agent.name, [topic.name for topic in job.topics]) == ("terminal", ["shop"])


def test_panel_replies_to_a_channels_answer_keep_that_channels_agent(reader):
    message = send_message("list the build files", make_place("room", group=True, agent=reader))
    complete_next_turn()
    for text in ("delete them", "go on", "start a new worker to tidy up"):
        message = send_message(text, replied_message=get_replies(message)[0])
        job = complete_next_turn()
        assert (job.workspace, job.permissions) == ("/src/shop", "read-only")
    send_message("something else")
    assert complete_next_turn().agent.name == "main"


def test_another_projects_tag_is_rejected_for_a_ticket(shop_ticket):
    with pytest.raises(InvalidRequestError, match="does not belong to `@blog`"):
        send_message(f"@blog #{shop_ticket.pk} on GitHub is a crash, fix it")
    for text in ("@shop @urgent go on", "go on"):
        assert send_message(text, ticket_number=shop_ticket.pk).turns.get().ticket == shop_ticket


def test_the_orchestrator_cannot_attach_a_message_to_another_projects_ticket(shop_ticket, default_agent):
    update_work_settings(orchestrator=default_agent)
    decision = Decision.objects.get(message=send_message("@blog make the header blue"))
    apply_assessment(
        decision.pk, AssessmentResult(Decision.Kind.ATTACH, "Same header.", ticket=shop_ticket.pk)
    )
    job = complete_next_turn()
    assert (job.turn.ticket, job.workspace) == (None, "/src/blog")


def test_the_advice_after_an_interruption_leads_to_the_same_session():
    add_topic("shop", workspace="/src/shop")
    message = send_message("@shop migrate the database", phone := make_place(private=True))
    [job] = claim_turns("crashed", ())
    mark_possible_side_effects(job.turn)
    recover_sessions("crashed", crashed=True)
    [notice] = get_replies(message)
    assert "Reply to this message" in notice.text
    send_message("continue", phone, replied_message=notice)
    assert complete_next_turn().turn.session == job.turn.session


@pytest.mark.parametrize("name", ["商店", "shop"])
def test_a_project_tag_with_chinese_text_attached_runs_nothing(name):
    add_topic(name, workspace="/src/shop")
    with pytest.raises(InvalidRequestError, match=f"Did you mean `@{name}`"):
        send_message(f"@{name}删除旧的构建文件")


def test_retagging_with_a_former_name_selects_the_renamed_topic():
    topic = add_topic("shop", workspace="/src/shop")
    topic.name = "store"
    save_topic(topic)
    edit_tags(message := send_message("hello"), ["shop"], [])
    assert (message.get_topics(), Topic.objects.count()) == ([topic], 1)


def test_a_ticket_for_an_attached_pis_topic_needs_a_workspace():
    add_topic("shop", agent=add_agent("terminal", "attached"))
    with pytest.raises(InvalidRequestError, match="its own workspace"):
        send_message("@shop start a new worker to fix the header")


def test_naming_a_model_does_not_raise_a_topics_permissions(reader):
    add_topic("prod", agent=reader)
    with pytest.raises(InvalidRequestError, match="more permissions than reader"):
        send_message("@prod use gpt-5 model to start a new worker for the login bug")


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_queued_message_stays_with_its_agent_when_the_default_changes(reader, default_agent, is_deleted):
    reader.is_default = True
    save_agent(reader)
    message = send_message("clean up the build directory")
    default_agent.refresh_from_db()
    default_agent.is_default = True
    save_agent(default_agent)
    if is_deleted:
        delete_agents([Agent.objects.get(name="reader")])
        assert claim_turns("holder", ()) == []
        assert "has been deleted" in get_replies(message)[0].text
    else:
        assert complete_next_turn().permissions == "read-only"


def test_a_guests_separate_ticket_context_gets_the_original_request():
    room = make_place("room", group=True)
    request = (
        "start a new worker to fix the build, which has been failing ever since the upgrade to version seven"
    )
    ticket = send_message(request, room).opened_tickets.get()
    [owner_job] = claim_turns("holder", ())
    record_running_step(owner_job.turn, Step(tool="read", title="read", arguments="{}"))
    finish_turn(owner_job.turn, TurnOutcome("done", "Which version?"))
    send_message(f"#{ticket.pk} the newest", room, GUEST)
    [guest_job] = claim_turns("holder", ())
    assert guest_job.turn.context != owner_job.turn.context
    assert "version seven" in build_prompt(guest_job, None).text
