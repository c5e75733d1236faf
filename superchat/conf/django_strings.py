"""Django strings that its Chinese catalog lacks. Marking them here adds them to Superchat's catalog."""

from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext_lazy

UNTRANSLATED_STRINGS = [
    _("Model name"),
    _("Add link"),
    _("Change or view list link"),
    _("Error:"),
    _("After you’ve created a user, you’ll be able to edit more user options."),
    ngettext_lazy(
        "This password is too short. It must contain at least %d character.",
        "This password is too short. It must contain at least %d characters.",
    ),
]
