"""Django middleware: body limits, error pages, the request log and static files."""
