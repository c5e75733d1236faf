from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


def mark_private_contexts(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    alias = schema_editor.connection.alias
    has_private_data = models.Q(step_count__gt=0) | models.Q(message__tags__topic__instructions__gt="")
    owner_turns = (
        apps.get_model("chat", "Turn")
        .objects.using(alias)
        .filter(has_private_data, context=models.OuterRef("context"), message__from_guest=False)
    )
    sessions = apps.get_model("chat", "Session").objects.using(alias).exclude(scope="general")
    sessions.filter(models.Exists(owner_turns)).update(private_context=models.F("context"))


class Migration(migrations.Migration):
    dependencies = [("chat", "0012_delivery_rejection_count")]

    operations = [
        migrations.AddField(
            model_name="message",
            name="inherited_agent_id",
            field=models.BigIntegerField(editable=False, null=True),
        ),
        migrations.AddField(model_name="session", name="private_context", field=models.UUIDField(null=True)),
        migrations.RunPython(mark_private_contexts, migrations.RunPython.noop),
    ]
