import os
from typing import Any

from django.conf import settings
from django.db import migrations


def resolve_path(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path or settings.HOME / "workspace"))  # noqa: PTH111


def fill_tickets(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    tickets, merges, agents, topics, turns, tags = (
        apps.get_model("chat", name).objects.using(alias)
        for name in ("Ticket", "TicketMerge", "Agent", "Topic", "Turn", "Tag")
    )
    agent_paths = {agent.pk: resolve_path(agent.workspace) for agent in agents.order_by("-is_default", "pk")}
    topic_paths = {topic.pk: resolve_path(topic.workspace) for topic in topics.exclude(workspace="")}
    for ticket in tickets.all():
        if ticket.merge_commit:
            merges.create(
                ticket=ticket,
                branch=ticket.base_branch,
                commit=ticket.merge_commit,
                merged_at=ticket.updated_at,
            )
        ticket.is_merged = ticket.state == "merged"
        if ticket.state in ("done", "merged", "discarded"):
            ticket.closed_at = ticket.updated_at
        private_turns = turns.filter(ticket=ticket, message__place__private=True, message__from_guest=False)
        ticket.has_private_context = private_turns.exists()

        first_tag = tags.filter(message=ticket.opened_by_id or 0).order_by("position").first()
        if first_tag and (first_tag.topic.agent_id or first_tag.topic.workspace):
            ticket.routing_topic_id = first_tag.topic_id
        source = resolve_path(ticket.source) if ticket.source else None
        topic_ids = [
            pk for pk in (ticket.routing_topic_id, *topic_paths) if source and topic_paths.get(pk) == source
        ]
        agent_ids = [pk for pk in (ticket.agent_id, *agent_paths) if source and agent_paths.get(pk) == source]
        if topic_ids and (topic_ids[0] == ticket.routing_topic_id or not agent_ids):
            ticket.routing_topic_id, ticket.source_setting = topic_ids[0], f"topic:{topic_ids[0]}"
        elif agent_ids:
            ticket.source_setting = f"agent:{agent_ids[0]}"
        ticket.save(using=alias)
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute(
            "SET CONSTRAINTS ALL IMMEDIATE"
        )  # Pending checks would block the next operation.


class Migration(migrations.Migration):
    dependencies = [("chat", "0008_ticket_merges")]

    operations = [
        migrations.RunPython(fill_tickets),
        migrations.RemoveField(model_name="ticket", name="merge_commit"),
    ]
