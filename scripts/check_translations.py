"""Checks that the Chinese catalogs are complete, compiled, and consistent with their English strings."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import polib

CATALOG_DIRECTORY = Path(__file__).resolve().parent.parent / "superchat/locale/zh_Hans/LC_MESSAGES"
CATALOG_PATHS = [CATALOG_DIRECTORY / "django.po", CATALOG_DIRECTORY / "djangojs.po"]
PLACEHOLDER_PATTERN = re.compile(r"%(?:\(\w+\))?[-#0-9.]*[a-z%]?|\{\w*\}|</?\w+[^>]*>")
NAMED_PLACEHOLDER_PATTERN = re.compile(r"%\(|\{\w|<")
COMMAND_PATTERN = re.compile(r"`([^`]+)`")
# A Chinese notice must name the Chinese form of a control.
CHINESE_CONTROLS = {
    "stop": "停止",
    "new chat": "新对话",
    "allow all": "全部同意",
    "allow": "同意",
    "deny": "拒绝",
    "merge": "合并",
}
CONTROL_PATTERN = re.compile(rf"({'|'.join(CHINESE_CONTROLS)})(?: (%\S+|\d+))?")


def get_translation(entry: polib.POEntry | polib.MOEntry) -> str:
    """Return the entry's translation. Chinese has only one plural form."""
    return entry.msgstr_plural.get(0, "") if entry.msgid_plural else entry.msgstr


def list_placeholders(text: str) -> list[str]:
    """Return the placeholders of `text`: positional ones in their order, named ones sorted."""
    placeholders = PLACEHOLDER_PATTERN.findall(text)
    return sorted(placeholders, key=lambda item: item if NAMED_PLACEHOLDER_PATTERN.match(item) else "")


def list_commands(text: str) -> list[str]:
    """Return the code spans of `text`. Free text after a ticket number is translated, so it is dropped."""
    return [span.split()[0] if span.startswith("#") else span for span in COMMAND_PATTERN.findall(text)]


def translate_command(command: str) -> str:
    control = CONTROL_PATTERN.fullmatch(command)
    return CHINESE_CONTROLS[control[1]] + (control[2] or "") if control else command


def find_entry_error(entry: polib.POEntry) -> str | None:
    source, translation = entry.msgid_plural or entry.msgid, get_translation(entry)
    if not translation:
        return "untranslated"
    if entry.fuzzy:
        return "fuzzy"
    if list_placeholders(translation) != list_placeholders(source):
        return "placeholders differ"
    if sorted(list_commands(translation)) != sorted(map(translate_command, list_commands(source))):
        return "commands differ"
    return None


def index_translations(catalog: polib.POFile | polib.MOFile) -> dict[tuple[str | None, str], str]:
    return {
        (entry.msgctxt, entry.msgid): get_translation(entry) for entry in catalog if get_translation(entry)
    }


def find_catalog_errors(path: Path) -> Iterator[str]:
    catalog, compiled_path = polib.pofile(path), path.with_suffix(".mo")
    yield from (f"{error}: {entry.msgid}" for entry in catalog if (error := find_entry_error(entry)))
    if not compiled_path.exists() or index_translations(
        polib.mofile(str(compiled_path))
    ) != index_translations(catalog):
        yield f"stale: {compiled_path.name}"


def main() -> int:
    errors = [f"{path.name}: {error}" for path in CATALOG_PATHS for error in find_catalog_errors(path)]
    print("\n".join(errors) or "Everything is translated and compiled.")
    return bool(errors)


if __name__ == "__main__":
    sys.exit(main())
