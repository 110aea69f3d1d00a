"""The control plane's view of hosts: calling them, placing runs on them, and hearing back."""
