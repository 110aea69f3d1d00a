"""The forms of Billing and Operations."""

RECIPES = []
