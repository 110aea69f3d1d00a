"""The Account page's SSH keys tab."""

from django.http import HttpResponse

from common.names import as_id
from workspaces.ssh_keys.actions import add_key, remove_key, visible_keys
from workspaces.web.pages import PageRequest, account_actor, go_to, render_page, signed_in


@signed_in
def show(request: PageRequest) -> HttpResponse:
    actor = account_actor(request)
    if request.method != "POST":
        context = {"tab": "ssh_keys", "keys": visible_keys(actor).select_related("token")}
        return render_page(request, "workspaces/ssh_keys/ssh_keys.html", context)

    if key_id := as_id(request.POST.get("remove", "")):
        remove_key(actor=actor, key_id=key_id)
    else:
        add_key(actor=actor, text=request.POST.get("key", ""))
    return go_to(request, "ssh_keys")
