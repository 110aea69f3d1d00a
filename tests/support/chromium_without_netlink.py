#!/usr/bin/env python3
"""Runs Chromium so that it cannot see this machine's network interfaces change.

Chromium watches the interfaces over netlink, and fails its waiting requests with ERR_NETWORK_CHANGED when an address
is added or removed. That happens whenever another test starts or stops an installation. Chromium has no option for
this, but it assumes that it is online when it cannot open a netlink socket.
"""

import errno
import os
import socket
import sys

import pyseccomp as seccomp

rules = seccomp.SyscallFilter(seccomp.ALLOW)
rules.add_rule(seccomp.ERRNO(errno.EAFNOSUPPORT), "socket", seccomp.Arg(0, seccomp.EQ, socket.AF_NETLINK))
rules.load()
os.execvp("chromium-headless-shell", ["chromium-headless-shell", *sys.argv[1:]])
