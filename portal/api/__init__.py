"""The root of the API, which collects the routes of every subject."""
