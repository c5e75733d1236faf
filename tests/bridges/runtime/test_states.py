"""Stateful tests: random sequences of real actions on turns and deliveries, against a reference model."""

from dataclasses import dataclass, field

import pytest
from django.db import transaction
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from bridges.actions import outbox
from bridges.actions.connections import ChannelLeaseLostError, Lease, claim_channels, release_channels
from bridges.actions.places import get_or_create_place, release_held_deliveries
from bridges.configuration.importer import import_channel
from bridges.models import ChannelPlace, Connection
from bridges.parts import Part
from bridges.transport import Conversation
from chat.agents.actions import save_agent
from chat.dispatch import actions
from chat.models import Agent, Delivery, Message, Turn
from chat.runtime.actions import action
from chat.stream.deliveries import cancel_delivery, retry_delivery
from chat.stream.messages import post_notice
from chat.turns.actions import TurnOutcome, retry_turn, stop_turn
from tests.support.markdown_samples import deterministic_settings
from tests.support.stream import make_place, send_message

HOLDERS = ("one", "other")
PARTS = [Part("first"), Part("second")]
indexes = st.integers(0, 20)


def select_item(items, index):
    return items[index % len(items)]


class RollbackStateMachine(RuleBasedStateMachine):
    """Each example is rolled back."""

    def __init__(self):
        super().__init__()
        self._transaction = transaction.atomic()
        self._transaction.__enter__()

    def teardown(self):
        transaction.set_rollback(True)
        self._transaction.__exit__(None, None, None)


@dataclass
class ExpectedTurn:
    message: Message
    turn_id: int
    state: str = "waiting"
    run: Turn | None = None
    holder: str = ""
    has_side_effects: bool = False
    is_stopping: bool = False
    crash_count: int = 0
    outcome_count: int = 0

    def clear_run_state(self, state):
        self.state, self.run, self.is_stopping = state, None, False
        self.outcome_count += state != "waiting"


class TurnStateMachine(RollbackStateMachine):
    @initialize()
    def set_up(self):
        save_agent(Agent(name="scripted", type="model", base_url="http://127.0.0.1:9/v1", model="m"))
        self.places = [make_place("here"), make_place("there")]
        self.holders = {}  # The lease holder of each place's session.
        self.expected_turns, self.runs = [], []
        self.receive_message(0)

    @rule(index=indexes)
    def receive_message(self, index):
        message = send_message(
            "work", select_item(self.places, index), external_id=f"m{len(self.expected_turns)}"
        )
        self.expected_turns.append(ExpectedTurn(message, message.turns.get().pk))

    @rule(index=indexes)
    def receive_duplicate(self, index):
        message = select_item(self.expected_turns, index).message
        assert send_message("work", message.place, external_id=message.external_id) == message

    @rule(holder=st.sampled_from(HOLDERS), has_side_effects=st.booleans())
    def claim_turns(self, holder, has_side_effects=False):
        busy_session_ids, due_turns = set(), {}
        for expected in self.expected_turns:
            if expected.state == "running" and expected.holder == holder:
                busy_session_ids.add(expected.run.session_id)
        for place in self.places:
            queue = [
                expected_turn for expected_turn in self.expected_turns if expected_turn.message.place == place
            ]
            waiting_turns = [expected_turn for expected_turn in queue if expected_turn.state == "waiting"]
            if (
                waiting_turns
                and self.holders.get(place, holder) == holder
                and not any(expected_turn.run for expected_turn in queue)
            ):
                due_turns[waiting_turns[0].turn_id], self.holders[place] = waiting_turns[0], holder
        claimed_turns = [job.turn for job in actions.claim_turns(holder, busy_session_ids)]
        assert {turn.pk for turn in claimed_turns} == due_turns.keys()
        for turn in claimed_turns:
            expected = due_turns[turn.pk]
            expected.state, expected.run, expected.holder = "running", turn, holder
            self.runs.append((expected, turn))
            if has_side_effects:
                self.record_side_effect(0)

    def _write_from_run(self, index, write, *arguments):
        """Call `write` for any past or current run. Return its ExpectedTurn, or None if the lease is lost."""
        expected, run = select_item(self.runs[::-1], index)
        if expected.run is run:
            write(run, *arguments)
            return expected
        with pytest.raises(actions.TurnLeaseLostError):
            write(run, *arguments)
        return None

    @precondition(lambda self: self.runs)
    @rule(index=indexes)
    def record_side_effect(self, index):
        if expected := self._write_from_run(index, actions.mark_possible_side_effects):
            expected.has_side_effects = True

    @precondition(lambda self: self.runs)
    @rule(index=indexes, state=st.sampled_from(["done", "failed", "stopped"]))
    def finish_turn(self, index, state):
        if expected := self._write_from_run(
            index, actions.finish_turn, TurnOutcome(Turn.State(state), "text")
        ):
            expected.clear_run_state(state)

    @rule(holder=st.sampled_from(HOLDERS), has_crashed=st.booleans())
    def stop_holder(self, holder, has_crashed):
        actions.recover_sessions(holder, has_crashed)
        self.holders = {place: name for place, name in self.holders.items() if name != holder}
        for expected in self.expected_turns:
            if expected.run and expected.holder == holder:
                expected.clear_run_state(self._apply_holder_stop(expected, has_crashed))

    @rule(holder=st.sampled_from(HOLDERS), has_crashed=st.booleans())
    def stop_holder_repeatedly(self, holder, has_crashed):
        for _ in range(3):
            self.claim_turns(holder)
            self.stop_holder(holder, has_crashed)

    def _apply_holder_stop(self, expected, has_crashed):
        if expected.is_stopping or expected.has_side_effects:
            return "stopped" if expected.is_stopping else "interrupted"
        expected.crash_count += has_crashed
        return "failed" if expected.crash_count > 2 else "waiting"

    @rule(index=indexes)
    def stop_turn(self, index):
        expected = select_item(self.expected_turns, index)
        assert stop_turn(expected.turn_id) == (expected.state in ("waiting", "running"))
        if expected.state == "waiting":
            expected.clear_run_state("stopped")
        expected.is_stopping = expected.state == "running"

    @rule(index=indexes)
    def retry_turn(self, index):
        expected = select_item(self.expected_turns, index)
        is_retriable = expected.state in ("failed", "stopped", "interrupted")
        assert retry_turn(expected.turn_id) == is_retriable
        if is_retriable:
            expected.state, expected.crash_count = "waiting", 0

    @invariant()
    def check_states_and_outcome_counts(self):
        assert dict(Turn.objects.values_list("pk", "state")) == {
            expected_turn.turn_id: expected_turn.state for expected_turn in self.expected_turns
        }
        outcomes = Message.objects.filter(role="agent").values_list("reply_to", "deliveries__place")
        messages = [
            expected_turn.message
            for expected_turn in self.expected_turns
            for _ in range(expected_turn.outcome_count)
        ]
        assert sorted(outcomes) == sorted((message.pk, message.place_id) for message in messages)


@dataclass
class ExpectedDelivery:
    delivery: Delivery
    state: str = "pending"
    sent_parts: set = field(default_factory=set)

    @property
    def is_open(self):
        return self.state in ("pending", "held")


class DeliveryStateMachine(RollbackStateMachine):
    @initialize()
    def set_up(self):
        channel = import_channel({"id": "w", "type": "wechat", "transport": "ilink"})
        self.place = get_or_create_place(channel, Conversation("chat", "chat", group=False))
        self.leases, self.expected_deliveries, self.in_flight = [], [], []
        self.take_over_lease()
        self.add_delivery()
        # Start with a delivery's last part in flight, a state that random steps rarely reach.
        self.send_part(0)
        self.confirm_part(0)
        self.send_part(0)
        self.add_delivery()

    @rule()
    def add_delivery(self):
        self.expected_deliveries.append(
            ExpectedDelivery(post_notice(self.place.place, "news").deliveries.get())
        )

    @rule()
    def take_over_lease(self):
        release_channels("holder")
        claim_channels(None, "holder")
        self.leases.append(Lease(self.place.channel_id, Connection.objects.get().epoch))

    def _apply_write(self, expected, state, write):
        """`write` must reject the previous lease. With the current lease, an open delivery gets `state`."""
        for stale_lease in self.leases[-2:-1]:
            with pytest.raises(ChannelLeaseLostError):
                write(stale_lease)
        write(self.leases[-1])
        if expected.is_open:
            expected.state = state

    @rule(index=indexes)
    def send_part(self, index):
        expected = select_item(self.expected_deliveries, index)
        assert outbox.store_parts(self.leases[-1], expected.delivery, PARTS) == expected.is_open
        if expected.is_open:
            self.in_flight.append((expected, len(expected.sent_parts)))

    @precondition(lambda self: self.in_flight)
    @rule(index=indexes)
    def confirm_part(self, index):
        """Record a part as sent. The confirmation may be late or repeated."""
        expected, part_index = select_item(self.in_flight[::-1], index)
        outbox.record_part(self.place, expected.delivery, part_index, len(PARTS), f"remote{index}")
        expected.sent_parts.add(part_index)
        if len(expected.sent_parts) == len(PARTS):
            expected.state = "sent"

    @rule(index=indexes)
    def postpone_delivery(self, index):
        expected = select_item(self.expected_deliveries, index)
        self._apply_write(
            expected, "pending", lambda lease: outbox.postpone_delivery(lease, expected.delivery, "busy", 1)
        )

    @rule(index=indexes)
    def hold_delivery(self, index):
        expected = select_item(self.expected_deliveries, index)
        self._apply_write(
            expected,
            "held",
            lambda lease: outbox.hold_deliveries(lease, self.place, [expected.delivery.pk], "no", True),
        )

    @rule(index=indexes)
    def fail_delivery(self, index):
        expected = select_item(self.expected_deliveries, index)
        self._apply_write(
            expected, "failed", lambda lease: outbox.fail_delivery(lease, expected.delivery, "never")
        )

    @rule()
    def receive_user_message(self):
        action(release_held_deliveries)(ChannelPlace.objects.get())
        for expected in self.expected_deliveries:
            expected.state = "pending" if expected.state == "held" else expected.state

    @rule(index=indexes)
    def cancel_delivery(self, index):
        expected = select_item(self.expected_deliveries, index)
        assert cancel_delivery(expected.delivery.pk) == expected.is_open
        expected.state = "cancelled" if expected.is_open else expected.state

    @rule(index=indexes)
    def retry_delivery(self, index):
        expected = select_item(self.expected_deliveries, index)
        assert retry_delivery(expected.delivery.pk) == (expected.state != "sent")
        expected.state = "sent" if expected.state == "sent" else "pending"

    @invariant()
    def check_delivery_progress(self):
        deliveries = Delivery.objects.order_by("pk")
        columns = deliveries.values_list("state", "parts_sent", "ended_at", "message__needs_you")
        assert [(state, parts, not ended_at, needs_you) for state, parts, ended_at, needs_you in columns] == [
            (expected.state, len(expected.sent_parts), expected.is_open, expected.state == "failed")
            for expected in self.expected_deliveries
        ]


@pytest.mark.parametrize("machine", [TurnStateMachine, DeliveryStateMachine])
def test_no_sequence_of_actions_violates_an_invariant(db, machine):
    # Skip shrinking, which would exceed the test timeout.
    machine_settings = settings(
        deterministic_settings, max_examples=30, stateful_step_count=40, phases=[Phase.generate]
    )
    run_state_machine_as_test(machine, settings=machine_settings)
