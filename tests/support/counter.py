"""A server whose count is only in its memory, to show whether a sandbox has kept its processes."""

import shlex

# Each connection gets the next number. The argument is run first, and gives the server something to hold.
_SERVER = """
import itertools, os, socket, sys
exec(sys.argv[1])
listener = socket.create_server(("0.0.0.0", 7000))
print("listening", flush=True)
for count in itertools.count(1):
    with listener.accept()[0] as connection:
        connection.sendall(b"%d" % count)
        print("counted", count, flush=True)
"""
DELETED_FILE = (
    "import tempfile; held = tempfile.TemporaryFile(dir='/workspace'); held.write(b'kept'); held.flush()"
)
# This shell line waits for the server, and prints its next number.
COUNT = "until { cat < /dev/tcp/127.0.0.1/7000; } 2> /dev/null; do sleep 0.05; done"


def counter(holding=""):
    return shlex.join(["exec", "python3", "-c", _SERVER, holding])
