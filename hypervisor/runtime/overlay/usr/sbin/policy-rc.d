#!/bin/sh
# There is no service manager, so installing a package does not start its service.
exit 101
