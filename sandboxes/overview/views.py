"""The Overview page."""

from django.http import HttpResponse
from django.urls import reverse

from billing.credit.forecast import credit_forecast
from common.charts import Bar, Chart, Series
from sandboxes.overview.findings import DEFAULT_IDLE, Overview, overview_of
from sandboxes.overview.forms import OverviewForm, parse_idle
from workspaces.auth.roles import Ability
from workspaces.models import Workspace
from workspaces.web.forms import valid_query
from workspaces.web.pages import PageRequest, render_page, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    request.actor.require(Ability.SEE_WORKSPACE)
    form = valid_query(request, OverviewForm)
    idle = form.cleaned_data["idle"] or DEFAULT_IDLE
    overview = overview_of(request.actor, form.timeline(), parse_idle(idle))
    context = {
        "overview": overview,
        "timeline": overview.timeline,
        "chart": _chart(request.actor.workspace, overview),
        "idle": idle,
        "idle_choices": list(dict.fromkeys(["1m", DEFAULT_IDLE, "1h", idle])),
        "forecast": credit_forecast(request.actor),
    }
    return render_page(request, "sandboxes/overview/overview.html", context)


def _chart(workspace: Workspace, overview: Overview) -> Chart:
    timeline, page = overview.timeline, reverse("sandboxes", args=[workspace.name])
    bars = [
        Bar(
            *timeline.names(start),
            [count],
            f"{page}?during={start:%Y-%m-%dT%H:%MZ}/{start + timeline.step:%Y-%m-%dT%H:%MZ}",
        )
        for start, count in overview.running_over_time.items()
    ]
    return Chart(
        "The most sandboxes running at once", [Series("Running")], bars, lambda count: f"{count:,.0f}"
    )
