"""Steps that several browser tests take."""


def sign_in(page, link):
    page.goto(link)
    with page.expect_navigation():
        page.get_by_role("button", name="Continue").click()
