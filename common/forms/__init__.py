"""The base of every form: how it is validated, rendered, and kept from overwriting newer values."""
