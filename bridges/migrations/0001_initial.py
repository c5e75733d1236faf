import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import bridges.pairing
import chat.models.places


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("chat", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Channel",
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
                        help_text="Its id in a configuration file.",
                        max_length=64,
                        unique=True,
                        verbose_name="id",
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="Shown on its messages in the panel.", max_length=100, verbose_name="name"
                    ),
                ),
                ("type", models.CharField(editable=False, max_length=32, verbose_name="type")),
                ("transport", models.CharField(max_length=32, verbose_name="transport")),
                (
                    "enabled",
                    models.BooleanField(
                        default=True,
                        help_text="While it is off, replies for it wait in the outbox.",
                        verbose_name="enabled",
                    ),
                ),
                (
                    "instructions",
                    models.TextField(
                        blank=True,
                        help_text="Given to the agent with each message from this channel.",
                        verbose_name="instructions",
                    ),
                ),
                (
                    "private",
                    models.BooleanField(
                        default=False,
                        help_text="Only you can read this room, so your messages in it share the panel's conversation. Your own DM and your own WeChat are private without this.",
                        verbose_name="private",
                    ),
                ),
                (
                    "mirror",
                    models.BooleanField(
                        default=False,
                        help_text="Also send here every reply to a message typed in the panel.",
                        verbose_name="mirror",
                    ),
                ),
                (
                    "is_default",
                    models.BooleanField(
                        default=False,
                        help_text="The one channel for output that no place asked for. Replies go to the place that asked.",
                        verbose_name="default",
                    ),
                ),
                (
                    "forward_tool_calls",
                    models.BooleanField(
                        default=False,
                        help_text="Start each reply with the tools that the agent used and the start of their results.",
                        verbose_name="forward tool calls",
                    ),
                ),
                (
                    "min_reply_chars",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="A reply with fewer characters stays in the panel.",
                        verbose_name="shortest reply",
                    ),
                ),
                (
                    "language",
                    models.CharField(
                        blank=True,
                        choices=[("en", "English"), ("zh-hans", "简体中文")],
                        help_text="Of Superchat's own notices. The agent answers in the sender's language.",
                        max_length=16,
                        verbose_name="language",
                    ),
                ),
                ("options", models.JSONField(default=dict, editable=False)),
                ("pairs", models.BooleanField(default=False, editable=False)),
                (
                    "code",
                    models.CharField(default=bridges.pairing.generate_code, editable=False, max_length=16),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        blank=True,
                        help_text="Answers here in place of the default agent.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.agent",
                        verbose_name="agent",
                    ),
                ),
                (
                    "secret_options",
                    models.OneToOneField(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.secret",
                    ),
                ),
            ],
            options={
                "verbose_name": "channel",
                "verbose_name_plural": "channels",
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="ChannelPlace",
            fields=[
                (
                    "place",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="on_channel",
                        serialize=False,
                        to="chat.place",
                    ),
                ),
                ("address", models.CharField(max_length=300)),
                ("name", models.CharField(max_length=200)),
                ("group", models.BooleanField()),
                ("own", models.BooleanField(default=False)),
                ("is_home", models.BooleanField(default=False)),
                ("heard_at", models.DateTimeField(null=True)),
                ("sent_since_heard", models.PositiveIntegerField(default=0)),
                ("last_sent_id", models.CharField(blank=True, max_length=200)),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="places",
                        to="bridges.channel",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Preview",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("nonce", models.CharField(default=chat.models.places.generate_nonce, max_length=16)),
                ("remote_id", models.CharField(blank=True, max_length=200)),
                (
                    "place",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="bridges.channelplace",
                    ),
                ),
                (
                    "turn",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.turn",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Reaction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "shown",
                    models.CharField(
                        blank=True,
                        choices=[("SEEN", "SEEN"), ("DONE", "DONE"), ("FAILED", "FAILED")],
                        max_length=8,
                    ),
                ),
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="chat.message"
                    ),
                ),
                (
                    "place",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="bridges.channelplace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RemoteMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("remote_id", models.CharField(max_length=200)),
                ("ours", models.BooleanField()),
                (
                    "channel",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="bridges.channel",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.message",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Sender",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "external_id",
                    models.CharField(
                        help_text="Someone who has already written is in the list of senders, so there is no id to look up.",
                        max_length=200,
                        verbose_name="id on the platform",
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200, verbose_name="name")),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("owner", "Owner"),
                            ("approver", "Approver"),
                            ("guest", "Guest"),
                            ("waiting", "Waiting"),
                            ("blocked", "Blocked"),
                        ],
                        default="guest",
                        help_text="A guest can talk to the agent, which asks before it acts. An approver can also answer those requests. The one owner has the agent's full permissions. The others reach no agent.",
                        max_length=16,
                        verbose_name="role",
                    ),
                ),
                (
                    "name_only",
                    models.BooleanField(
                        default=False,
                        editable=False,
                        help_text="Anyone can take a display name, so this sender can be a guest at most.",
                        verbose_name="known by display name only",
                    ),
                ),
                ("from_file", models.BooleanField(default=False, editable=False)),
                (
                    "created_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="first seen"
                    ),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="senders",
                        to="bridges.channel",
                        verbose_name="channel",
                    ),
                ),
            ],
            options={
                "verbose_name": "sender",
                "verbose_name_plural": "senders",
            },
        ),
        migrations.AddField(
            model_name="channelplace",
            name="peer",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="bridges.sender"
            ),
        ),
        migrations.CreateModel(
            name="WantedThread",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("remote_id", models.CharField(max_length=200)),
                (
                    "place",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="bridges.channelplace",
                    ),
                ),
                (
                    "ticket",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="chat.ticket"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Connection",
            fields=[
                (
                    "channel",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="connection",
                        serialize=False,
                        to="bridges.channel",
                    ),
                ),
                ("holder", models.CharField(blank=True, max_length=32)),
                ("epoch", models.PositiveIntegerField(default=0)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("connecting", "Connecting"),
                            ("connected", "Connected"),
                            ("limited", "Needs attention"),
                            ("reconnecting", "Reconnecting"),
                            ("broken", "Stopped by a fault"),
                            ("signed-out", "Signed out"),
                            ("scan", "Waiting for a scan"),
                            ("scanned", "Scanned"),
                            ("pin", "Waiting for the PIN"),
                            ("disabled", "Disabled"),
                            ("not-running", "Not running"),
                            ("holding", "Holding replies"),
                        ],
                        default="connecting",
                        max_length=16,
                    ),
                ),
                ("detail", models.TextField(blank=True)),
                ("since", models.DateTimeField(default=django.utils.timezone.now)),
                ("account", models.CharField(blank=True, max_length=200)),
                ("cursors", models.JSONField(default=dict)),
                ("login_requested", models.BooleanField(default=False)),
                ("qr_text", models.TextField(blank=True)),
                ("pin", models.CharField(blank=True, max_length=16)),
                (
                    "credentials",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="chat.secret",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="channel",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_default", True)), fields=("is_default",), name="one_default_channel"
            ),
        ),
        migrations.AddIndex(
            model_name="remotemessage",
            index=models.Index(fields=["channel", "remote_id"], name="remote_messages"),
        ),
        migrations.AddConstraint(
            model_name="sender",
            constraint=models.UniqueConstraint(fields=("channel", "external_id"), name="sender_once"),
        ),
        migrations.AddConstraint(
            model_name="sender",
            constraint=models.UniqueConstraint(
                condition=models.Q(("role", "owner")), fields=("channel",), name="one_owner"
            ),
        ),
        migrations.AddConstraint(
            model_name="channelplace",
            constraint=models.UniqueConstraint(fields=("channel", "address"), name="address_once"),
        ),
    ]
