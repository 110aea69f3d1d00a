"""The agent, which runs as init inside every sandbox.

Each guest is given a copy of this folder's `.py` files. So the agent has no subpackages, and imports only the
standard library and, by relative imports, its own modules.
"""
