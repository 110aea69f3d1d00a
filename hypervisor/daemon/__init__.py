"""The host daemon's process: what it holds, what it watches, and how it joins a portal."""
