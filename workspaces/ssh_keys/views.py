"""The Account page's SSH keys tab."""

from uuid import UUID

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from workspaces.ssh_keys.actions import add_key, remove_key, visible_keys
from workspaces.ssh_keys.forms import NewSshKeyForm
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, account_actor, go_to, render_page, signed_in


@signed_in
def show(request: PageRequest) -> HttpResponse:
    actor = account_actor(request)
    if request.method == "POST":
        add_key(actor=actor, text=submitted(request, NewSshKeyForm).cleaned_data["key"])
        return go_to(request, "ssh_keys")

    context = {
        "tab": "ssh_keys",
        "keys": visible_keys(actor).select_related("token"),
        "form": NewSshKeyForm(),
    }
    return render_page(request, "workspaces/ssh_keys/ssh_keys.html", context)


@require_POST
@signed_in
def remove(request: PageRequest, key: UUID) -> HttpResponse:
    remove_key(actor=account_actor(request), key_id=key)
    return go_to(request, "ssh_keys")
