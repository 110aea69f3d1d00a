"""In every form, an error keeps what was typed, and sending it twice has the effect of sending it once."""

import inspect
import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.forms import (
    with_email,
)
from tests.browser.forms.recipes import RECIPES
from tests.support.live import Live
from tests.support.mail_server import mail_server
from tests.support.waiting import eventually

VALUES = """form => [...new FormData(form)].filter(
    ([name]) => !form.querySelector(`[name="${name}"][type=hidden]`)
)"""


def fill(form, values, blanks):
    for label, value in values.items():
        control = form.get_by_label(re.compile(rf"^\s*{re.escape(label)}", re.IGNORECASE)).first
        control.evaluate("control => control.closest('details')?.setAttribute('open', '')")
        if isinstance(value, bool):
            control.set_checked(value)
        elif control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(value.format(**blanks))
        else:
            control.fill(value.format(**blanks))


def send(page, form, recipe):
    """With a double click, and then the confirmation if one is asked for."""
    named = form.get_by_role("button", name=recipe.button) if recipe.button else None
    asks_first = form.get_attribute("hx-confirm")
    with page.expect_response(lambda response: response.request.method == "POST") as answer:
        (named or form.locator("button:not([type=button])").last).dblclick()
        if asks_first:
            page.locator("#confirm .danger").dblclick()
    return answer.value


def with_a_wrong_csrf_token(route):
    body = re.sub(
        r"csrfmiddlewaretoken=\w+", "csrfmiddlewaretoken=" + "x" * 32, route.request.post_data or ""
    )
    route.continue_(post_data=body or None)


def sent_twice(route):
    """As when the first answer is lost, and a proxy or the person sends the request again."""
    if route.request.method == "POST":
        # The browser must not get the first answer's cookies, as it would from `route.fetch`.
        request = route.request
        first = httpx.post(
            request.url,
            content=request.post_data_buffer,
            headers=request.all_headers(),
            timeout=120,
            trust_env=False,
            # The address is plain HTTP, and loading the authorities takes longer than the request.
            verify=False,
        )
        if first.is_error:
            return route.fulfill(status=first.status_code)
    return route.continue_()


def assert_an_error_keeps_what_was_typed(page, form, recipe, blanks):
    fill(form, recipe.good | recipe.bad, blanks)
    typed = form.evaluate(VALUES)
    if not recipe.bad:
        page.route("**", with_a_wrong_csrf_token)
    send(page, form, recipe)
    expect(page.locator("[data-errors]:not(:empty), .toast.error").first).to_be_visible()
    page.unroute_all()
    page.wait_for_load_state()
    page.evaluate("htmx.trigger(document.body, 'changed')")
    page.wait_for_function("() => !document.querySelector('.htmx-request')")
    passwords = form.locator("[type=password]").evaluate_all("boxes => boxes.map(box => box.name)")
    assert [pair for pair in form.evaluate(VALUES) if pair[0] not in passwords] == [
        pair for pair in typed if pair[0] not in passwords
    ]


@pytest.fixture(scope="module")
def with_a_mail_server():
    with (
        mail_server() as server,
        Live(
            None, options=["--no-host"], SANDGLASS_EMAIL_URL=server.url, SANDGLASS_OPEN_SIGN_UP="1"
        ) as installation,
    ):
        installation.emails = server.messages
        yield installation


@pytest.fixture
def live(request, live, recipe):
    return request.getfixturevalue("with_a_mail_server") if recipe in with_email.RECIPES else live


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.form)
def test_an_error_keeps_what_was_typed_and_a_double_submit_does_no_harm(request, live, open_page, recipe):
    fixtures = [request.getfixturevalue(name) for name in inspect.signature(recipe.prepare).parameters]
    blanks = recipe.prepare(*fixtures) or {}
    if "{sandbox}" in recipe.path and "sandbox" not in blanks:
        blanks["sandbox"] = live.create().id
    person = recipe.person and recipe.person.format(**blanks)
    page = request.getfixturevalue("page") if person is None else open_page(person)
    page.goto(recipe.path.format(**blanks))
    blanks |= recipe.reach(page, blanks) or {}
    form = page.locator(f"form#{recipe.form.format(**blanks)}")

    def effects():
        if isinstance(recipe.effects, str):
            return live.query(recipe.effects.format(**blanks))[0][0]
        return recipe.effects and recipe.effects(live)

    before = effects()
    # A form with no fields, which htmx does not send, has no place for an error and nothing to keep.
    if recipe.good or form.get_attribute("hx-post"):
        assert_an_error_keeps_what_was_typed(page, form, recipe, blanks)
    assert effects() == before

    fill(form, recipe.good, blanks)
    page.route("**", sent_twice)
    assert send(page, form, recipe).status < 400
    page.unroute_all(behavior="ignoreErrors")
    if recipe.effects:
        eventually(lambda: effects() > before)
        assert effects() == before + 1
    expect(page.locator("[data-errors]:not(:empty), .toast.error")).to_have_count(0)
