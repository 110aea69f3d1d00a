"""The four roles, and what each may do."""

import enum

from django.db import models


class Role(models.TextChoices):
    OWNER = "owner"
    ADMIN = "admin"
    MEMBER = "member"
    FINANCE = "finance"


class Ability(enum.Enum):
    """Each value completes the sentence "You may not …"."""

    USE_SANDBOXES = "see or use sandboxes"
    MANAGE_SANDBOXES = "create, start, stop or delete sandboxes"
    MANAGE_WORKSPACE = "manage this workspace"
    SEE_MONEY = "see credit and usage"
    MANAGE_MONEY = "buy credit or set budgets"


ROLES_WITH = {
    Ability.USE_SANDBOXES: (Role.OWNER, Role.ADMIN, Role.MEMBER),
    Ability.MANAGE_SANDBOXES: (Role.OWNER, Role.ADMIN),
    Ability.MANAGE_WORKSPACE: (Role.OWNER, Role.ADMIN),
    Ability.SEE_MONEY: (Role.OWNER, Role.ADMIN, Role.FINANCE),
    Ability.MANAGE_MONEY: (Role.OWNER, Role.FINANCE),
}
