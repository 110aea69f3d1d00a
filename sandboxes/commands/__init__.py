"""Commands in a sandbox: running them, their queue, variables, output and outcome."""
