"""The egress proxy: one process for each sandbox that needs names checked, or secrets put into its requests."""
