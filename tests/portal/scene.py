"""A team with its objects and its API callers. Making them takes longer than most tests, so each test gets a copy."""

from copy import deepcopy

from django.apps import apps
from django.db import connection, transaction

from tests.support.routes import ROLES, SCOPES
from tests.support.team import Api, ServiceApi
from workspaces.auth.cache_versions import forget_everything_here


class SavedRows:
    """The rows that these tables have now, which one round trip puts back."""

    def __init__(self, models):
        self._tables = {model._meta.db_table: model._meta.pk.column for model in models}
        with connection.cursor() as cursor:
            arrays = (f"(SELECT array_agg(saved)::text FROM {table} saved)" for table in self._tables)
            cursor.execute(f"SELECT {', '.join(arrays)}")
            self._rows = dict(zip(self._tables, cursor.fetchone(), strict=True))

    def put_back(self, *, keep_newer):
        # As a replica, PostgreSQL runs no triggers and checks no references.
        statements = ["SET LOCAL session_replication_role = replica"]
        for table, key in self._tables.items():
            saved = f"unnest(%({table})s::{table}[])"
            only_saved = f"WHERE {key} IN (SELECT {key} FROM {saved})" if keep_newer else ""
            statements += [f"DELETE FROM {table} {only_saved}", f"INSERT INTO {table} SELECT * FROM {saved}"]
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(";".join(statements), self._rows)
        forget_everything_here()


class Scene:
    def __init__(self, team, values, fake_host):
        self.values, self._team = values, team
        kinds = [(role, scope) for role in ROLES.values() for scope in SCOPES.values()]
        self._people = {
            (getattr(team, role).user, scope): Api(getattr(team, role), scope=scope) for role, scope in kinds
        }
        self._services = {
            (role, scope): ServiceApi(team.owner, role, scope=scope)
            for role, scope in kinds
            if role != "owner"
        }
        self._rows = SavedRows(apps.get_models(include_auto_created=True))
        self._host = deepcopy({name: value for name, value in vars(fake_host).items() if name != "_lock"})

    def reset(self, fake_host):
        """Makes the database and this host as they were when the scene was made."""
        self._rows.put_back(keep_newer=False)
        vars(fake_host).update(deepcopy(self._host))
        self.team = deepcopy(self._team)
        self._unused = self._people | self._services

    def api(self, actor, scope="full"):
        """A client whose token this test has not used yet, since a request can revoke it."""
        return self._unused.pop((actor.user, scope), None) or Api(actor, scope=scope)

    def service_api(self, role, scope):
        return self._unused.pop((role, scope))
