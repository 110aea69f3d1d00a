"""Terminals. A terminal has no row: its host records who opened it, and its guest keeps its replay."""
