"""Who is acting, what their role and token allow, and what happens when access is revoked."""
