"""The Overview page: what runs, what failed, what expires, and what is paid for in vain."""
