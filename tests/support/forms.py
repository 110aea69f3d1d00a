"""Reads a page's form, so that a test can send it as a browser would."""

from html.parser import HTMLParser


def form_on(browser, path, form_id):
    """What a browser would send if the form were left as it is. A name with several values has a list."""
    return _read(browser, path, form_id).values


def submit(browser, path, form_id, *, htmx=False, **changes):
    """Opens the page, and sends that form with these changes. None leaves a field out, like an unticked box."""
    form = _read(browser, path, form_id)
    values = {name: value for name, value in (form.values | changes).items() if value is not None}
    return browser.post(form.action or path, values, headers={"HX-Request": "true"} if htmx else {})


def _read(browser, path, form_id):
    reader = _FormReader(form_id)
    reader.feed(browser.get(path).text)
    assert reader.values, f"{path} has no form #{form_id}"
    return reader


class _FormReader(HTMLParser):
    def __init__(self, form_id):
        super().__init__()
        self.action, self.values = None, {}
        self._wanted, self._inside, self._open = form_id, None, None

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if tag == "form":
            self._inside = attributes.get("id", "")
            self.action = attributes.get("action") if self._inside == self._wanted else self.action
        elif tag == "option" and self._open:
            if self._open not in self.values or "selected" in attributes:
                self.values[self._open] = attributes.get("value", "")
        elif "name" in attributes and attributes.get("form", self._inside) == self._wanted:
            self._read_control(tag, attributes)

    def _read_control(self, tag, attributes):
        name = attributes["name"]
        if tag in ("select", "textarea"):
            self._open = name
        elif tag == "input":
            is_box, earlier = attributes.get("type") in ("checkbox", "radio"), self.values.get(name)
            value = attributes.get("value", "on" if is_box else "") or ""
            if "checked" in attributes or not is_box:
                self.values[name] = value if earlier is None else [*_as_list(earlier), value]

    def handle_data(self, data):
        if self._open and self.lasttag == "textarea":
            self.values[self._open] = data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag == "form":
            self._inside = None
        elif tag in ("select", "textarea"):
            self._open = None


def _as_list(value):
    return value if isinstance(value, list) else [value]
