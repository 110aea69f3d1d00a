"""Every form's recipe. test_every_page.py fails for a form that takes input and is not here."""

from tests.browser.forms import (
    accounts,
    billing_and_operations,
    commands_and_files,
    images,
    sandboxes,
    signing_in,
    with_email,
)

RECIPES = [
    *commands_and_files.RECIPES,
    *sandboxes.RECIPES,
    *images.RECIPES,
    *accounts.RECIPES,
    *signing_in.RECIPES,
    *with_email.RECIPES,
    *billing_and_operations.RECIPES,
]
