"""Where every guest finds Sandglass's own files, whatever its image."""

FOLDER = "/run/sandglass"
# The image as it was before the sandbox changed it, and the host's runtime. Both are read-only.
IMAGE = f"{FOLDER}/image"
RUNTIME = f"{FOLDER}/runtime"
# The images that a build's steps copy from are in numbered folders below this one.
SOURCES = f"{FOLDER}/sources"
# In a build, the overlay's upper folder: whatever differs from the image has a name in here.
UPPER = f"{FOLDER}/upper"
AGENT = f"{FOLDER}/agent"

# The programs in this folder work in any image.
PRIVATE = f"{RUNTIME}/usr/lib/sandglass"
# A link to their libraries. `hypervisor/runtime/relocation.py` has no room for a longer name.
LIBRARIES = "/run/sg-lib"
# This folder comes first on the PATH of Sandglass's own scripts.
TOOLS = f"{PRIVATE}/tools"
DOCKER = f"{PRIVATE}/docker"
PYTHON = f"{PRIVATE}/python3"
SFTP_SERVER = f"{PRIVATE}/sftp-server"
FALLBACK_SHELL = f"{PRIVATE}/sh"
AUTHORITIES = f"{RUNTIME}/etc/ssl/certs/ca-certificates.crt"

# The PATH of an image that sets none.
STANDARD_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

SUDO = f"{FOLDER}/bin/sudo"
SUDO_SOCKET = f"{FOLDER}/sudo.sock"
REAL_SUDO = "/usr/bin/sudo"
DOCKER_DATA = f"{FOLDER}/docker"

# What the agent keeps on the sandbox's disk.
STATE = "/var/lib/sandglass"

# The default image's user `sandbox`.
ORDINARY_USER = 1000
# The bytes that give the length of a chunk in a builder's output.
LAYER_CHUNK_HEADER = 4
# Under gVisor, the signals by which the watchdog gives its orders: SIGUSR2, SIGXCPU and SIGVTALRM.
ORDER_SIGNALS = {b"halt": 12, b"out-of-memory": 24, b"check-memory": 26}
