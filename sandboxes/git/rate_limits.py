"""Tells a git host's rate limit from its other errors. GitHub responds with 403 for both."""

import time

import httpx

from common.retry_after import seconds_to_wait

DEFAULT_SECONDS, MAX_SECONDS = 60, 3600


async def rate_limit_seconds(response: httpx.Response) -> int | None:
    """Returns how long to wait, or None if the response is not a rate limit. May read the start of a 403's body."""
    if response.status_code not in (403, 429):
        return None

    headers = response.headers
    if seconds := seconds_to_wait(headers.get("Retry-After"), most=MAX_SECONDS):
        return seconds
    if headers.get("X-RateLimit-Remaining") == "0" and headers.get("X-RateLimit-Reset", "").isdecimal():
        return int(min(max(float(headers["X-RateLimit-Reset"]) - int(time.time()), 1), MAX_SECONDS))
    if response.status_code == 429 or b"rate limit" in (await anext(response.aiter_bytes(4096), b"")).lower():
        return DEFAULT_SECONDS
    return None
