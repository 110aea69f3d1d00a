"""The limits on each developer, and what each is using."""
