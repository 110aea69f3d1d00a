"""The API's foundations, and its routes about people."""
