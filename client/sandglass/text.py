"""Turns the bytes of a local text file into text."""

from sandglass.errors import Invalid


def decode_text(content: bytes, name: str) -> str:
    """Decodes UTF-8, with or without a byte order mark. `name` is what an error calls the file."""
    message = f"{name} is not UTF-8 text. Save it as UTF-8, and try again."
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(message) from None

    # NUL is valid UTF-8, but no text contains it. Without this check, UTF-16 could pass as garbled text.
    if "\0" in text:
        raise Invalid(message)
    return text
