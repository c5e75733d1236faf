from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


def count_rejections(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    deliveries = apps.get_model("chat", "Delivery").objects.using(schema_editor.connection.alias)
    deliveries.filter(state="held", attempts__gt=0).update(rejection_count=1)


class Migration(migrations.Migration):
    dependencies = [("chat", "0011_standard_labels")]

    operations = [
        migrations.AddField(
            model_name="delivery",
            name="rejection_count",
            field=models.PositiveIntegerField(default=0, editable=False),
        ),
        migrations.RunPython(count_rejections, migrations.RunPython.noop),
    ]
