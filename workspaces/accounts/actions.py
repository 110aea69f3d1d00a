"""Actions on user accounts, which belong to no workspace."""

import functools
import zoneinfo

from django.contrib.auth.hashers import make_password
from django.db import transaction

from common.errors import ApiError, quoted
from workspaces.audit.log import audit_operator
from workspaces.auth.actors import Operator
from workspaces.members.emails import clean_personal_email
from workspaces.models import User


def ensure_user(email: str) -> User:
    """Finds or creates a user. A new user has no password, and first signs in with a link."""
    user, _ = User.objects.get_or_create(
        email=clean_personal_email(email), defaults={"password": make_password(None)}
    )
    return user


def user_named(email: str) -> User:
    """Finds a user for the operator's commands, which need no role."""
    if user := User.objects.filter(email=clean_personal_email(email), is_active=True).first():
        return user
    raise ApiError("not_found", f"Nobody has the address {quoted(email)}. `add-member` adds them.")


@transaction.atomic
def set_operator(*, operator: Operator, user: User, is_operator: bool) -> None:
    User.objects.filter(pk=user.pk).update(is_staff=is_operator)
    if not User.objects.filter(is_staff=True, is_active=True).exists():
        raise ApiError("conflict", f"{user} is the last operator. Name another operator first.")
    audit_operator(operator, None, "operator.add" if is_operator else "operator.remove", user)


def set_time_zone(*, user: User, zone: str) -> None:
    if zone not in time_zones():
        raise ApiError("invalid", f"There is no time zone {quoted(zone)}. Give a name like Europe/Paris.")
    user.time_zone = zone
    user.save(update_fields=["time_zone"])


@functools.cache
def time_zones() -> list[str]:
    places = (name for name in zoneinfo.available_timezones() if "/" in name and "Etc/" not in name)
    return ["UTC", *sorted(places)]
