"""The Account page's Git tab."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse

from sandboxes.setup.actions import set_git_profile
from sandboxes.setup.forms import GitProfileForm
from workspaces.models import User
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, account_actor, go_to, render_page, signed_in


@signed_in
def show(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        context = {"tab": "git", "form": GitProfileForm(user=request.user)}
        return render_page(request, "sandboxes/setup/git.html", context)

    with transaction.atomic():
        user = User.objects.select_for_update(no_key=True).get(pk=request.user.pk)
        set_git_profile(actor=account_actor(request), **submitted(request, GitProfileForm, user=user).edits())
    messages.success(request, "Saved. Your sandboxes follow at their next start.")
    return go_to(request, "git_profile")
