import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("chat", "0007_explicit_routing"),
    ]

    operations = [
        migrations.AddField(
            model_name="ticket",
            name="closed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="ticket",
            name="handover",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="ticket",
            name="has_private_context",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="ticket",
            name="is_merged",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="ticket",
            name="reviewed_tree",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="ticket",
            name="routing_topic_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="ticket",
            name="source_setting",
            field=models.CharField(blank=True, max_length=40),
        ),
        migrations.AlterField(
            model_name="ticket",
            name="order",
            field=models.CharField(
                blank=True,
                choices=[("merge", "Merge"), ("discard", "Discard"), ("cleanup", "Clean up")],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="ticket",
            name="state",
            field=models.CharField(
                choices=[
                    ("queued", "Queued"),
                    ("working", "Working"),
                    ("needs-you", "Needs you"),
                    ("done", "Done"),
                    ("unfinished", "Unfinished"),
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
        migrations.CreateModel(
            name="TicketMerge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("branch", models.CharField(blank=True, max_length=300, verbose_name="branch")),
                ("commit", models.CharField(max_length=64, verbose_name="commit")),
                ("start_commit", models.CharField(blank=True, max_length=64)),
                ("merged_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="merged")),
                (
                    "ticket",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="merges",
                        to="chat.ticket",
                        verbose_name="ticket",
                    ),
                ),
            ],
            options={
                "verbose_name": "merge",
                "verbose_name_plural": "merges",
                "ordering": ["pk"],
                "constraints": [models.UniqueConstraint(fields=("ticket", "commit"), name="merge_once")],
            },
        ),
    ]
