"""The ready lists, each of which an allow-list can name as `@NAME`."""

from django.conf import settings

from sandboxes.models import Host

_GIT_HOSTS = {
    "github": ["github.com", "*.github.com", "*.githubusercontent.com", "github-cloud.s3.amazonaws.com"],
    "gitlab": ["gitlab.com"],
    "bitbucket": ["bitbucket.org", "api.bitbucket.org"],
    "codeberg": ["codeberg.org"],
    "azure-devops": ["dev.azure.com"],
}


def ready_lists() -> dict[str, list[str]]:
    """Hosts report where pip, npm and apt install from, so those lists follow the operator's mirrors."""
    packages: dict[str, list[str]] = {}
    for reported in Host.objects.exclude(address="").values_list("package_hosts", flat=True):
        for tool, hosts in reported.items():
            packages[tool] = sorted({*packages.get(tool, []), *hosts})
    return {name: hosts for name, hosts in (packages | _GIT_HOSTS | settings.ALLOW_LISTS).items() if hosts}
