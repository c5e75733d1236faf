from typing import Any

from django.db import migrations

STATEMENTS = {
    "sqlite": ["CREATE VIRTUAL TABLE chat_search USING fts5(words)"],
    "postgresql": [
        'CREATE TABLE chat_search (rowid bigint PRIMARY KEY, words text COLLATE "C", starts text[] COLLATE "C")',
        "CREATE INDEX chat_search_starts ON chat_search USING gin (starts)",
    ],
}


def create(apps: Any, editor: Any) -> None:
    for statement in STATEMENTS[editor.connection.vendor]:
        editor.execute(statement)


def drop(apps: Any, editor: Any) -> None:
    editor.execute("DROP TABLE chat_search")


class Migration(migrations.Migration):
    dependencies = [("chat", "0001_initial")]

    operations = [migrations.RunPython(create, drop)]
