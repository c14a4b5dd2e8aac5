"""Runs command lines in turn, each in its folder, and stops at a failure or at the first use of the network."""

import json
import os
import sys

from cofida_mobile import cli


def forbid_network(event, details):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os.write(sys.__stderr__.fileno(), f"{event} {details}".encode())
        os._exit(3)  # a library might swallow an exception


sys.addaudithook(forbid_network)
for folder, *arguments in json.load(sys.stdin):
    os.chdir(folder)
    sys.argv = ["cofida-mobile", *arguments]
    print("$", *sys.argv, file=sys.stderr)
    try:
        cli.main()
    except SystemExit as stop:
        if stop.code:
            raise
