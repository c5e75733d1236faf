import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import chat.models.agents
import chat.models.places
import chat.models.stream
import chat.models.tickets


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Agent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="Its id in a configuration file.",
                        max_length=64,
                        unique=True,
                        verbose_name="name",
                    ),
                ),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("pi", "pi"),
                            ("acp", "ACP agent"),
                            ("model", "Model endpoint"),
                            ("attached", "pi open in a terminal"),
                        ],
                        help_text="pi and ACP agents can read, edit and run commands. A model endpoint only talks.",
                        max_length=16,
                        verbose_name="type",
                    ),
                ),
                ("preset", models.CharField(blank=True, max_length=32, verbose_name="preset")),
                (
                    "is_default",
                    models.BooleanField(
                        default=False,
                        help_text="Answers wherever a channel or topic names no other agent.",
                        verbose_name="default",
                    ),
                ),
                (
                    "model",
                    models.CharField(
                        blank=True,
                        help_text="An endpoint needs the model's name. Other agents use their own default if it is empty.",
                        max_length=200,
                        verbose_name="model",
                    ),
                ),
                (
                    "base_url",
                    models.CharField(
                        blank=True,
                        help_text="An OpenAI-compatible endpoint, such as http://127.0.0.1:11434/v1.",
                        max_length=500,
                        verbose_name="base URL",
                    ),
                ),
                ("command", models.JSONField(blank=True, default=list, verbose_name="command")),
                (
                    "workspace",
                    models.CharField(
                        blank=True,
                        help_text="The folder it works in. Empty means the folder “workspace” in Superchat's home.",
                        max_length=1000,
                        validators=[chat.models.agents.validate_workspace],
                        verbose_name="workspace",
                    ),
                ),
                (
                    "permissions",
                    models.CharField(
                        choices=[
                            ("read-only", "Read only: reads the workspace, and is denied the rest"),
                            ("ask", "Ask: reads the workspace, and asks before anything else"),
                            ("workspace", "Workspace: also changes files there, and asks before the rest"),
                            ("full", "Full: does everything without asking"),
                        ],
                        default="ask",
                        help_text="Whatever is chosen here, a guest's message runs at “Ask” at most.",
                        max_length=16,
                        verbose_name="permissions",
                    ),
                ),
            ],
            options={
                "verbose_name": "agent",
                "verbose_name_plural": "agents",
                "ordering": ["-is_default", "pk"],
            },
        ),
        migrations.CreateModel(
            name="Counter",
            fields=[
                ("name", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("value", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("ciphertext", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tool", models.CharField(max_length=200, verbose_name="tool")),
                ("title", models.CharField(max_length=200, verbose_name="title")),
                ("arguments", models.TextField(verbose_name="arguments")),
                ("output", models.TextField(blank=True, verbose_name="start of the output")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("asking", "Asking"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("denied", "Denied"),
                        ],
                        max_length=16,
                        verbose_name="state",
                    ),
                ),
            ],
            options={
                "verbose_name": "step",
                "verbose_name_plural": "steps",
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Catalogue",
            fields=[
                (
                    "agent",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="catalogue",
                        serialize=False,
                        to="chat.agent",
                    ),
                ),
                ("fingerprint", models.CharField(blank=True, max_length=64)),
                ("listed", models.JSONField(default=list)),
                ("error", models.TextField(blank=True)),
                ("wanted", models.BooleanField(default=False)),
                ("holder", models.CharField(blank=True, max_length=32)),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_id",
                    models.CharField(
                        default=chat.models.stream.generate_message_id,
                        editable=False,
                        max_length=128,
                        unique=True,
                        verbose_name="id",
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("user", "Person"), ("agent", "Agent"), ("notice", "Notice")],
                        max_length=8,
                        verbose_name="role",
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("error", "Failure"),
                            ("stopped", "Stopped"),
                            ("retry", "Reply on a retry"),
                            ("approval", "Approval"),
                            ("control", "Control"),
                            ("ticket", "Ticket opened"),
                        ],
                        max_length=16,
                        verbose_name="kind",
                    ),
                ),
                ("text", models.TextField(blank=True, verbose_name="text")),
                ("html", models.TextField(blank=True, editable=False)),
                ("quote", models.TextField(blank=True, verbose_name="quoted text")),
                ("at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="time")),
                (
                    "external_id",
                    models.CharField(blank=True, max_length=200, verbose_name="id on the platform"),
                ),
                ("sender_name", models.CharField(blank=True, max_length=200, verbose_name="sender")),
                ("sender_id", models.CharField(blank=True, max_length=200, verbose_name="sender's id")),
                ("from_guest", models.BooleanField(default=False, verbose_name="from a guest")),
                ("unread", models.BooleanField(default=False, editable=False)),
                ("needs_you", models.BooleanField(default=False, editable=False)),
                ("tagged", models.BooleanField(default=False, editable=False)),
                ("has_files", models.BooleanField(default=False, editable=False)),
                ("tags_edited", models.BigIntegerField(default=0, editable=False)),
                ("revision", models.BigIntegerField(db_index=True, default=0, editable=False)),
                (
                    "reply_to",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="replies",
                        to="chat.message",
                        verbose_name="answers",
                    ),
                ),
            ],
            options={
                "verbose_name": "message",
                "verbose_name_plural": "messages",
            },
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, verbose_name="name")),
                ("content_type", models.CharField(max_length=200)),
                ("size", models.PositiveBigIntegerField(verbose_name="size")),
                ("key", models.CharField(max_length=100, unique=True)),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="files", to="chat.message"
                    ),
                ),
            ],
            options={
                "verbose_name": "file",
                "verbose_name_plural": "files",
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Place",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=400, unique=True)),
                ("type", models.CharField(max_length=32, verbose_name="type")),
                ("name", models.CharField(max_length=400, verbose_name="name")),
                ("private", models.BooleanField(default=False, verbose_name="private")),
                ("group", models.BooleanField(default=False, verbose_name="group")),
                ("mirror", models.BooleanField(default=False, verbose_name="mirror")),
                ("is_default", models.BooleanField(default=False, verbose_name="default")),
                ("instructions", models.TextField(blank=True)),
                ("format_hint", models.TextField(blank=True)),
                ("language", models.CharField(blank=True, max_length=16)),
                (
                    "agent",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.agent",
                    ),
                ),
            ],
            options={
                "verbose_name": "place",
                "verbose_name_plural": "places",
            },
        ),
        migrations.AddField(
            model_name="message",
            name="place",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="messages",
                to="chat.place",
                verbose_name="place",
            ),
        ),
        migrations.AddField(
            model_name="agent",
            name="saved_api_key",
            field=models.OneToOneField(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="chat.secret",
            ),
        ),
        migrations.AddField(
            model_name="agent",
            name="saved_env",
            field=models.OneToOneField(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="chat.secret",
            ),
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("allowed", "Allowed"),
                            ("denied", "Denied"),
                            ("expired", "Expired"),
                        ],
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("decided_by", models.CharField(blank=True, max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "message",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="approval",
                        to="chat.message",
                    ),
                ),
                (
                    "step",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="approval", to="chat.step"
                    ),
                ),
            ],
            options={
                "verbose_name": "approval",
                "verbose_name_plural": "approvals",
            },
        ),
        migrations.CreateModel(
            name="TaggingRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="running",
                        max_length=16,
                    ),
                ),
                ("holder", models.CharField(blank=True, max_length=32)),
                ("started_at_change", models.BigIntegerField()),
                ("before", models.BigIntegerField()),
                ("total", models.PositiveIntegerField()),
                ("read", models.PositiveIntegerField(default=0)),
                ("tagged", models.PositiveIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("state", "running")), fields=("state",), name="one_tagging_run"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Ticket",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("title", models.CharField(max_length=80, verbose_name="title")),
                ("task", models.TextField(blank=True, verbose_name="its part of the request")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("working", "Working"),
                            ("needs-you", "Needs you"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("stopped", "Stopped"),
                            ("merged", "Merged"),
                            ("discarded", "Discarded"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=16,
                        verbose_name="state",
                    ),
                ),
                ("part", models.PositiveSmallIntegerField(default=0)),
                ("scope", models.CharField(max_length=40)),
                ("guest_id", models.CharField(blank=True, max_length=200)),
                ("model", models.CharField(blank=True, max_length=200, verbose_name="model")),
                ("effort", models.CharField(blank=True, max_length=32, verbose_name="reasoning effort")),
                ("source", models.CharField(blank=True, max_length=1000, verbose_name="workspace")),
                ("allow_all", models.BooleanField(default=False)),
                ("token", models.CharField(default=chat.models.tickets.generate_token, max_length=6)),
                ("repository", models.CharField(blank=True, max_length=1000, verbose_name="repository")),
                ("subfolder", models.CharField(blank=True, max_length=1000)),
                ("branch", models.CharField(blank=True, max_length=200, verbose_name="branch")),
                ("base_branch", models.CharField(blank=True, max_length=300, verbose_name="merges into")),
                ("base_commit", models.CharField(blank=True, max_length=64)),
                ("merge_commit", models.CharField(blank=True, max_length=64)),
                ("created", models.BooleanField(default=False)),
                ("prepared", models.BooleanField(default=False)),
                (
                    "order",
                    models.CharField(
                        blank=True, choices=[("merge", "Merge"), ("discard", "Discard")], max_length=16
                    ),
                ),
                ("note", models.TextField(blank=True, verbose_name="last merge or discard")),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                (
                    "updated_at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, verbose_name="updated"
                    ),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.agent",
                        verbose_name="agent",
                    ),
                ),
                (
                    "opened_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="opened_tickets",
                        to="chat.message",
                        verbose_name="opened by",
                    ),
                ),
                (
                    "ordered_from",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="chat.place",
                    ),
                ),
                (
                    "place",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tickets",
                        to="chat.place",
                        verbose_name="place",
                    ),
                ),
            ],
            options={
                "verbose_name": "ticket",
                "verbose_name_plural": "tickets",
            },
        ),
        migrations.AddField(
            model_name="place",
            name="ticket",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="threads",
                to="chat.ticket",
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="ticket",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="messages",
                to="chat.ticket",
                verbose_name="ticket",
            ),
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("thread", models.CharField(db_index=True, max_length=100, verbose_name="dispatch thread")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("pending", "Assessing"),
                            ("answer", "Answer"),
                            ("accept", "Accept"),
                            ("split", "Split"),
                            ("attach", "Attach"),
                            ("stop", "Stop"),
                            ("ignore", "Ignore"),
                            ("fallback", "Not assessed"),
                        ],
                        db_index=True,
                        default="pending",
                        max_length=16,
                        verbose_name="decision",
                    ),
                ),
                ("reason", models.TextField(blank=True, verbose_name="reason")),
                ("model", models.CharField(blank=True, max_length=300, verbose_name="model")),
                ("holder", models.CharField(blank=True, max_length=32)),
                ("decided_at", models.DateTimeField(null=True, verbose_name="decided")),
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="decision",
                        to="chat.message",
                        verbose_name="message",
                    ),
                ),
                (
                    "tickets",
                    models.ManyToManyField(
                        related_name="decisions", to="chat.ticket", verbose_name="tickets"
                    ),
                ),
            ],
            options={
                "verbose_name": "decision",
                "verbose_name_plural": "decisions",
            },
        ),
        migrations.CreateModel(
            name="Topic",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "public_id",
                    models.CharField(
                        default=chat.models.stream.generate_topic_id,
                        editable=False,
                        max_length=64,
                        unique=True,
                        verbose_name="id",
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="Write @name in a message to tag it.", max_length=60, verbose_name="name"
                    ),
                ),
                ("key", models.TextField(editable=False, unique=True)),
                (
                    "workspace",
                    models.CharField(
                        blank=True,
                        help_text="Replaces the agent's workspace for those messages.",
                        max_length=1000,
                        validators=[chat.models.agents.validate_workspace],
                        verbose_name="workspace",
                    ),
                ),
                (
                    "instructions",
                    models.TextField(
                        blank=True,
                        help_text="Given to the agent with each message that has this tag.",
                        verbose_name="instructions",
                    ),
                ),
                (
                    "archived",
                    models.BooleanField(
                        default=False,
                        help_text="Folded away in the panel, until a message has this tag again.",
                        verbose_name="archived",
                    ),
                ),
                (
                    "message_count",
                    models.PositiveIntegerField(default=0, editable=False, verbose_name="messages"),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="created"
                    ),
                ),
                (
                    "updated_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="last used"
                    ),
                ),
                ("revision", models.BigIntegerField(db_index=True, default=0, editable=False)),
                (
                    "agent",
                    models.ForeignKey(
                        blank=True,
                        help_text="Answers messages whose first tag is this topic, in a session of their own.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        to="chat.agent",
                        verbose_name="agent",
                    ),
                ),
            ],
            options={
                "verbose_name": "topic",
                "verbose_name_plural": "topics",
            },
        ),
        migrations.CreateModel(
            name="Tag",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.PositiveSmallIntegerField()),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tags", to="chat.message"
                    ),
                ),
                (
                    "topic",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tags",
                        to="chat.topic",
                    ),
                ),
            ],
            options={
                "verbose_name": "tag",
                "verbose_name_plural": "tags",
                "ordering": ["position"],
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=100, unique=True)),
                ("scope", models.CharField(db_index=True, max_length=40)),
                ("workspace", models.CharField(blank=True, max_length=1000)),
                ("context", models.UUIDField(default=uuid.uuid4)),
                ("holder", models.CharField(blank=True, db_index=True, max_length=32)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.agent",
                    ),
                ),
                (
                    "topic",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.topic",
                    ),
                ),
            ],
            options={
                "verbose_name": "session",
                "verbose_name_plural": "sessions",
            },
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("context", models.UUIDField(db_index=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("assessing", "Being assessed"),
                            ("no-agent", "Waiting for an agent"),
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("stopped", "Stopped"),
                            ("interrupted", "Interrupted"),
                        ],
                        default="waiting",
                        max_length=16,
                        verbose_name="state",
                    ),
                ),
                ("epoch", models.PositiveIntegerField(default=0, verbose_name="runs")),
                ("crashes", models.PositiveSmallIntegerField(default=0)),
                ("may_have_acted", models.BooleanField(default=False, verbose_name="may have acted")),
                ("stop_requested", models.BooleanField(default=False)),
                ("allow_all", models.BooleanField(default=False)),
                ("agent_name", models.CharField(blank=True, max_length=64, verbose_name="agent")),
                ("prompt", models.TextField(blank=True, verbose_name="what the agent saw")),
                ("draft_id", models.CharField(blank=True, max_length=128)),
                ("draft", models.TextField(blank=True)),
                ("step_count", models.PositiveIntegerField(default=0, verbose_name="steps")),
                ("activity", models.CharField(blank=True, max_length=200)),
                ("input_tokens", models.PositiveBigIntegerField(default=0, verbose_name="input tokens")),
                ("output_tokens", models.PositiveBigIntegerField(default=0, verbose_name="output tokens")),
                ("cost", models.FloatField(default=0, verbose_name="cost in US dollars")),
                ("started_at", models.DateTimeField(null=True, verbose_name="started")),
                ("ended_at", models.DateTimeField(null=True, verbose_name="ended")),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="turns",
                        related_query_name="turn",
                        to="chat.message",
                        verbose_name="message",
                    ),
                ),
                (
                    "reply",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="answered_turn",
                        to="chat.message",
                        verbose_name="reply",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="turns",
                        to="chat.session",
                        verbose_name="session",
                    ),
                ),
                (
                    "ticket",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="turns",
                        to="chat.ticket",
                        verbose_name="ticket",
                    ),
                ),
            ],
            options={
                "verbose_name": "turn",
                "verbose_name_plural": "turns",
            },
        ),
        migrations.AddField(
            model_name="step",
            name="turn",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="steps", to="chat.turn"
            ),
        ),
        migrations.CreateModel(
            name="WorkSettings",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "orchestrator_model",
                    models.CharField(
                        blank=True,
                        help_text="Empty means the agent's own.",
                        max_length=200,
                        verbose_name="orchestrator's model",
                    ),
                ),
                (
                    "orchestrator_effort",
                    models.CharField(
                        blank=True, max_length=32, verbose_name="orchestrator's reasoning effort"
                    ),
                ),
                (
                    "worker_model",
                    models.CharField(
                        blank=True,
                        help_text="Empty means that agent's own.",
                        max_length=200,
                        verbose_name="workers' model",
                    ),
                ),
                (
                    "worker_effort",
                    models.CharField(blank=True, max_length=32, verbose_name="workers' reasoning effort"),
                ),
                (
                    "max_workers",
                    models.PositiveSmallIntegerField(
                        default=3,
                        help_text="One that waits for an approval does not count.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(64),
                        ],
                        verbose_name="workers at a time",
                    ),
                ),
                (
                    "prepare_command",
                    models.TextField(
                        blank=True,
                        help_text="A shell command, such as “npm ci”, run in each new ticket's directory before its worker.",
                        verbose_name="preparation command",
                    ),
                ),
                (
                    "orchestrator",
                    models.ForeignKey(
                        blank=True,
                        help_text="Decides, without tools, which messages become tickets. Empty means that none is assessed.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.agent",
                        verbose_name="orchestrator",
                    ),
                ),
                (
                    "worker",
                    models.ForeignKey(
                        blank=True,
                        help_text="For new tickets whose channel or topic names no agent. Empty means the default agent.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.agent",
                        verbose_name="workers' agent",
                    ),
                ),
            ],
            options={
                "verbose_name": "work settings",
                "verbose_name_plural": "work settings",
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("held", "Held"),
                            ("sent", "Sent"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="pending",
                        max_length=16,
                        verbose_name="state",
                    ),
                ),
                (
                    "nonce",
                    models.CharField(
                        default=chat.models.places.generate_nonce, editable=False, max_length=16
                    ),
                ),
                ("parts", models.JSONField(editable=False, null=True)),
                ("parts_sent", models.PositiveIntegerField(default=0, verbose_name="parts sent")),
                ("attempts", models.PositiveIntegerField(default=0, verbose_name="failed tries")),
                ("error", models.TextField(blank=True, verbose_name="last error")),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="created"),
                ),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="next try")),
                ("ended_at", models.DateTimeField(blank=True, null=True, verbose_name="ended")),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="chat.message",
                        verbose_name="message",
                    ),
                ),
                (
                    "place",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deliveries",
                        to="chat.place",
                        verbose_name="place",
                    ),
                ),
            ],
            options={
                "verbose_name": "delivery",
                "verbose_name_plural": "deliveries",
                "indexes": [models.Index(fields=["state", "place", "id"], name="deliveries_by_state")],
                "constraints": [models.UniqueConstraint(fields=("message", "place"), name="delivery_once")],
            },
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_default", True)), fields=("is_default",), name="one_default_agent"
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("state", "pending")), fields=["id"], name="pending_approvals"
            ),
        ),
        migrations.AddIndex(
            model_name="ticket",
            index=models.Index(fields=["order"], name="tickets_by_order"),
        ),
        migrations.AddConstraint(
            model_name="ticket",
            constraint=models.UniqueConstraint(fields=("opened_by", "part"), name="ticket_once"),
        ),
        migrations.AddIndex(
            model_name="place",
            index=models.Index(condition=models.Q(("mirror", True)), fields=["id"], name="mirror_places"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("tagged", False)), fields=["id"], name="untagged_messages"
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(condition=models.Q(("unread", True)), fields=["id"], name="unread_messages"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("needs_you", True)), fields=["id"], name="messages_that_need_you"
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("from_guest", True)), fields=["sender_id", "at"], name="guest_messages"
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                condition=models.Q(("external_id__gt", "")),
                fields=("place", "external_id"),
                name="message_once_a_place",
            ),
        ),
        migrations.AddConstraint(
            model_name="tag",
            constraint=models.UniqueConstraint(fields=("topic", "message"), name="tag_once"),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["state", "session", "id"], name="turns_by_state"),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(fields=("message", "session"), name="turn_once"),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "running")), fields=("session",), name="one_turn_at_a_time"
            ),
        ),
        migrations.AddConstraint(
            model_name="worksettings",
            constraint=models.CheckConstraint(condition=models.Q(("id", 1)), name="one_row_of_work_settings"),
        ),
    ]
