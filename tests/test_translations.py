"""The catalogs are complete, and `check_translations` detects each kind of error."""

import re
import shutil
import subprocess

import polib
import pytest

from chat.tickets.request_parser import parse_worker_request
from chat.utils.control_parser import parse_control
from scripts.check_translations import CATALOG_DIRECTORY, CATALOG_PATHS, CHINESE_CONTROLS, find_catalog_errors
from tests.support.installation import ROOT


@pytest.mark.parametrize("path", CATALOG_PATHS, ids=lambda path: path.stem)
def test_everything_is_translated_and_compiled(path):
    assert list(find_catalog_errors(path)) == [], "Run scripts/translations."


@pytest.mark.gettext
def test_the_catalogs_have_exactly_the_strings_of_the_source(tmp_path):
    def list_strings(path):
        return sorted((entry.msgctxt or "", entry.msgid, entry.msgid_plural) for entry in polib.pofile(path))

    checkout_copy = shutil.copytree(
        ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "__pycache__", "tests")
    )
    (checkout_copy / ".venv").symlink_to(ROOT / ".venv")
    result = subprocess.run([checkout_copy / "scripts/translations"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    for path in CATALOG_PATHS:
        assert list_strings(path) == list_strings(checkout_copy / path.relative_to(ROOT)), (
            "Run scripts/translations."
        )


@pytest.mark.parametrize(("english", "chinese"), CHINESE_CONTROLS.items())
def test_each_chinese_control_parses_like_its_english_form(english, chinese):
    expected_controls = parse_control(english), parse_control(f"{english} 7")
    assert any(expected_controls)
    assert (parse_control(chinese), parse_control(f"{chinese}7")) == expected_controls


def test_the_chinese_phrase_that_the_panel_suggests_opens_a_ticket():
    texts = [
        entry.msgstr for entry in polib.pofile(CATALOG_DIRECTORY / "django.po") if "new worker" in entry.msgid
    ]
    suggestions = [text.partition("“")[2].partition("…”")[0] for text in texts if "…”" in text]
    assert suggestions
    assert all(parse_worker_request(f"{phrase}修复登录").task == "修复登录" for phrase in suggestions)


def write_catalog(directory, source, translation, **fields):
    catalog = polib.POFile()
    catalog.metadata = {"Content-Type": "text/plain; charset=UTF-8"}
    catalog.append(polib.POEntry(msgid=source, msgstr=translation, **fields))
    catalog.save(path := directory / "django.po")
    catalog.save_as_mofile(path.with_suffix(".mo"))
    return path


def list_error_kinds(path):
    return [error.partition(":")[0] for error in find_catalog_errors(path)]


@pytest.mark.parametrize(
    ("source", "text", "kinds"),
    [
        ("%(a)s of %(b)d: `allow all %(b)d`", "%(b)d 的 %(a)s：`全部同意%(b)d`", []),
        ("Hello", "", ["untranslated"]),
        ("Hello, %(name)s", "你好，%(nane)s", ["placeholders differ"]),
        ("%s of %d", "%d 的 %s", ["placeholders differ"]),
        ("All done", "100%", ["placeholders differ"]),
        ("Send `stop %d`", "发送 `stop %d`", ["commands differ"]),
        ("Type `/new`", "输入 `/新`", ["commands differ"]),
    ],
)
def test_an_invalid_translation_is_detected(tmp_path, source, text, kinds):
    assert list_error_kinds(write_catalog(tmp_path, source, text)) == kinds


def test_a_fuzzy_translation_is_detected(tmp_path):
    assert "fuzzy" in list_error_kinds(write_catalog(tmp_path, "Hello", "你好", flags=["fuzzy"]))


def test_a_stale_compiled_catalog_is_detected(tmp_path):
    path = write_catalog(tmp_path, "Hello", "你好")
    path.write_text(path.read_text().replace("你好", "您好"))
    assert list_error_kinds(path) == ["stale"]


def test_no_string_is_marked_inside_an_f_string():
    """xgettext does not extract strings from f-strings, so they would stay untranslated."""
    paths = [path for app in ("chat", "bridges", "superchat") for path in (ROOT / app).rglob("*.py")]
    assert [path for path in paths if re.search(r"\{(_|gettext)\(", path.read_text())] == []
