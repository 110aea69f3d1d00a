"""Pull-request checks: does the reproduction fail before the change and pass after it, and do the tests pass?"""
