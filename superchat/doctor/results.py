from dataclasses import dataclass

from django.db.models import TextChoices
from django.utils.translation import gettext_lazy as _


class Level(TextChoices):
    OK = "ok", _("ok")
    NOTE = "note", _("note")
    ERROR = "error", _("FAULT")


@dataclass(frozen=True)
class CheckResult:
    level: Level
    text: str  # Includes the suggested fix, unless `level` is OK.


def report_ok(text: str) -> CheckResult:
    return CheckResult(Level.OK, text)


def report_note(*sentences: str) -> CheckResult:
    """Report a remaining setup step, or a check that could not run."""
    return CheckResult(Level.NOTE, " ".join(filter(None, sentences)))


def report_error(*sentences: str) -> CheckResult:
    return CheckResult(Level.ERROR, " ".join(filter(None, sentences)))
