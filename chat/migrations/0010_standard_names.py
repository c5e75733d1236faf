from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("chat", "0009_fill_ticket_merges")]

    operations = [
        migrations.RemoveIndex("ticket", "tickets_by_order"),
        migrations.RemoveIndex("turn", "turns_that_acted"),
        migrations.RenameModel("Catalogue", "Catalog"),
        migrations.RenameField("catalog", "listed", "model_infos"),
        migrations.RenameField("catalog", "wanted", "refresh_requested"),
        migrations.RenameModel("Receipt", "CommitRecord"),
        migrations.RenameField("saveddiff", "shape", "diff_json"),
        migrations.RenameField("machine", "dispatches", "is_dispatcher"),
        migrations.RenameField("heartbeat", "dispatches", "is_dispatcher"),
        migrations.RenameField("taggingrun", "before", "cursor"),
        migrations.RenameField("message", "tags_edited", "tags_revision"),
        migrations.RenameField("ticket", "order", "operation"),
        migrations.RenameField("ticket", "ordered_from", "operation_place"),
        migrations.RenameField("ticket", "created", "has_directory"),
        migrations.RenameField("ticket", "prepared", "is_prepared"),
        migrations.RenameField("ticket", "subfolder", "subdirectory"),
        migrations.RenameField("turn", "may_have_acted", "may_have_side_effects"),
        migrations.RenameField("turn", "passed_by", "skipped_machine_ids"),
        migrations.RenameField("turn", "crashes", "crash_count"),
        migrations.AlterField(
            "catalog",
            "agent",
            models.OneToOneField(
                on_delete=models.CASCADE,
                primary_key=True,
                related_name="catalog",
                serialize=False,
                to="chat.agent",
            ),
        ),
        migrations.AddIndex("ticket", models.Index(fields=["operation"], name="tickets_by_operation")),
        migrations.AddIndex(
            "turn",
            models.Index(
                condition=models.Q(may_have_side_effects=True), fields=["id"], name="turns_with_side_effects"
            ),
        ),
    ]
