"""Refuses every address but loopback. On PYTHONPATH, it guards each process that a test starts."""

import ipaddress
import sys


def is_loopback(host):
    if isinstance(host, bytes):
        host = host.decode()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "localhost")


def refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.bind"):
        address = arguments[1]
        if not isinstance(address, tuple):
            return
        host = address[0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if not is_loopback(host):
        raise PermissionError(f"Tests may reach loopback only, not {host!r}.")


sys.addaudithook(refuse_other_hosts)
