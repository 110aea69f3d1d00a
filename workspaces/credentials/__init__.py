"""What proves who someone is: tokens, links, keys and approved CLI logins."""
