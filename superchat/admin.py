from collections.abc import Iterable
from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.forms import AdminPasswordChangeForm, UserChangeForm
from django.contrib.auth.models import Group, User
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from chat.admin.base import BaseAdmin
from superchat.models import ApiToken

admin.site.site_header = admin.site.site_title = "Superchat"
admin.site.index_title = _("Settings")
admin.site.unregister(Group)  # Only owners sign in, so groups have no effect.
admin.site.unregister(User)


OWNER_FLAGS = ("is_active", "is_staff", "is_superuser")
LAST_OWNER_ERROR = _("This would lock out the last owner who can sign in. Make another owner first.")


def includes_last_owner(users: Iterable[User]) -> bool:
    """Whether one of `users` is stored as an owner, and no owner outside them has a usable password."""
    user_ids = {user.pk for user in users}
    owners = User.objects.filter(**dict.fromkeys(OWNER_FLAGS, True))
    other_owners = owners.exclude(pk__in=user_ids)
    return owners.filter(pk__in=user_ids).exists() and not any(map(User.has_usable_password, other_owners))


class OwnerChangeForm(UserChangeForm):  # type: ignore[type-arg]
    def clean(self) -> None:
        super().clean()
        if not all(map(self.cleaned_data.get, OWNER_FLAGS)) and includes_last_owner([self.instance]):
            self.add_error(None, LAST_OWNER_ERROR)


class OwnerPasswordForm(AdminPasswordChangeForm):  # type: ignore[type-arg]
    def clean(self) -> None:
        super().clean()
        if not self.cleaned_data["set_usable_password"] and includes_last_owner([self.user]):
            self.add_error("usable_password", LAST_OWNER_ERROR)


@admin.register(User)
class OwnerAdmin(BaseAdmin, UserAdmin):  # type: ignore[type-arg]
    """Django's user admin, extended to prevent locking out the last owner."""

    form = OwnerChangeForm
    change_password_form = OwnerPasswordForm

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        deleted, counts, permissions_needed, protected = super().get_deleted_objects(objs, request)
        if includes_last_owner(objs):
            protected = [*protected, str(LAST_OWNER_ERROR)]
        return deleted, counts, permissions_needed, protected


@admin.register(ApiToken)
class ApiTokenAdmin(BaseAdmin):
    list_display = ["name", "created_at"]
    search_fields = ["name"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        """A token is shown once, by the `api_token` command."""
        return False
