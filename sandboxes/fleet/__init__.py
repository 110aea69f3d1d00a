"""Manages hosts: adds, drains and revokes them, and reconciles their reports with the database."""
