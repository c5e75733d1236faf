"""No admin action locks the last owner out."""

import pytest
from django.contrib.auth.models import User

USERS_URL = "/admin/auth/user/"
OWNER_FLAGS = ("is_active", "is_staff", "is_superuser")
EXPECTED_ERROR = "last owner"


def clear_flag(flag):
    def submit(client, user):
        fields = {"username": user.username, "date_joined_0": "2026-01-01", "date_joined_1": "00:00"}
        fields |= {name: "on" for name in OWNER_FLAGS if name != flag}
        return client.post(f"{USERS_URL}{user.pk}/change/", fields)

    return submit


def disable_password(client, user):
    return client.post(f"{USERS_URL}{user.pk}/password/", {"usable_password": "false", "unset-password": "1"})


def delete_user(client, user):
    return client.post(f"{USERS_URL}{user.pk}/delete/", {"post": "yes"})


def delete_in_bulk(client, *users):
    selected_ids = [user.pk for user in users]
    return client.post(
        USERS_URL, {"action": "delete_selected", "_selected_action": selected_ids, "post": "yes"}
    )


LOCKOUTS = {flag: clear_flag(flag) for flag in OWNER_FLAGS} | {
    "password": disable_password,
    "deletion": delete_user,
    "bulk deletion": delete_in_bulk,
}


def can_sign_in(user):
    stored_user = User.objects.filter(pk=user.pk, **dict.fromkeys(OWNER_FLAGS, True)).first()
    return bool(stored_user and stored_user.has_usable_password())


@pytest.mark.parametrize("lockout", LOCKOUTS)
def test_the_last_owner_who_can_sign_in_cannot_be_locked_out(admin_client, admin_user, lockout):
    User.objects.create_superuser("inactive", password="x", is_active=False)
    User.objects.create_superuser("passwordless")
    User.objects.create_user("staff", password="x", is_staff=True)
    assert EXPECTED_ERROR in LOCKOUTS[lockout](admin_client, admin_user).text
    assert can_sign_in(admin_user)


@pytest.mark.parametrize("lockout", LOCKOUTS)
def test_one_of_two_owners_can_be_removed(admin_client, lockout):
    second_owner = User.objects.create_superuser("second", password="x")
    assert LOCKOUTS[lockout](admin_client, second_owner).status_code == 302
    assert not can_sign_in(second_owner)


def test_all_owners_cannot_be_deleted_together(admin_client, admin_user):
    second_owner = User.objects.create_superuser("second", password="x")
    assert EXPECTED_ERROR in delete_in_bulk(admin_client, admin_user, second_owner).text
    assert User.objects.count() == 2


def test_the_last_owner_can_be_edited(admin_client, admin_user):
    assert clear_flag("")(admin_client, admin_user).status_code == 302
