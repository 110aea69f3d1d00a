"""Carries requests and command streams to a portal: HTTP, WebSockets, proxies and retries."""
