"""The program that is init inside every sandbox. It uses the standard library and relative imports only."""
