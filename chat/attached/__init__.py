"""Support for a pi that runs in a terminal and connects through `superchat.ts`. See docs/attached.md."""

from django.utils.translation import gettext_lazy as _

ATTACHED_PERMISSIONS_WARNING = _(
    "An attached pi keeps its own permissions: Superchat cannot ask before it runs a command or edits a "
    "file. It does not answer guests."
)
