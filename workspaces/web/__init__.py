"""The code that all pages, API routes, WebSockets and downloads share."""
