"""Removes what copying and pasting adds around a value."""


def trim_pasted(text: str) -> str:
    """Strips whitespace, and the byte order mark that comes along when a Windows file's text is pasted or piped.

    Decoding a request cannot do this, since the mark has to stay in a file's content, a path or a variable's value.
    """
    return text.strip().strip("\ufeff").strip()
