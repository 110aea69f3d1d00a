"""Starts the agent."""

from .main import main

main()
