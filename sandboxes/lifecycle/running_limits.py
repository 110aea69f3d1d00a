"""Holds a start to the number of sandboxes that its workspace, and the developer who created it, may run at once."""

from django.db import connection

from common.errors import ApiError
from sandboxes.models import Sandbox

# A run that was told to stop before it had started does not count. This is SQL because it runs under the locks of a
# host and a wallet, where the time that Django takes to build the joins would hold up other starts.
_COUNT_RUNNING = """
    SELECT count(*), count(*) FILTER (WHERE sandbox.creator_email = %(creator)s), (
        SELECT limits.max_running
        FROM sandboxes_developerlimits limits
        JOIN workspaces_membership membership USING (workspace_id)
        JOIN workspaces_user person ON person.id = membership.user_id
        WHERE workspace_id = %(workspace)s AND person.email = %(creator)s AND membership.role = 'developer'
            AND limits.email IN ('', %(creator)s) AND limits.max_running IS NOT NULL
        ORDER BY limits.email DESC LIMIT 1
    )
    FROM sandboxes_run run JOIN sandboxes_sandbox sandbox ON sandbox.id = run.sandbox_id
    WHERE sandbox.workspace_id = %(workspace)s
        AND run.ended_at IS NULL
        AND (run.started_at IS NOT NULL OR run.stop_requested_at IS NULL)
"""


class DeveloperLimitError(ApiError):
    def __init__(self, email: str, limit: int) -> None:
        cause = f"{email} may run {limit} sandbox{'' if limit == 1 else 'es'} at once."
        super().__init__("no_capacity", f"{cause} Stop one, or ask an owner or admin for more.")


def check_running_limits(sandbox: Sandbox) -> None:
    """Opening the hold has locked the wallet, so concurrent starts in a workspace are counted one at a time."""
    with connection.cursor() as cursor:
        cursor.execute(_COUNT_RUNNING, {"workspace": sandbox.workspace_id, "creator": sandbox.creator_email})
        running, own, own_limit = cursor.fetchone()

    if own_limit is not None and own >= own_limit:
        raise DeveloperLimitError(sandbox.creator_email, own_limit)
    if running >= (limit := sandbox.workspace.policy.running_limit):
        message = (
            f"{sandbox.workspace} may run {limit} sandboxes at once. Stop one, or ask the operator for more."
        )
        raise ApiError("no_capacity", message)
