"""What becomes of a command once it is asked for: its queue, variables, output and outcome."""
