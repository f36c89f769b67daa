"""Finds out what is at a cluster's address. Both ways give its numeric form, and this machine's own IP.

Left to itself, Ray learns the latter by connecting to a public name server.
"""

import ipaddress
import socket
import time

from active_rmi.config.execution import split_address
from active_rmi.errors import InputError

CONNECTING_SECONDS = 10


def reach(address: str, deadline: float) -> tuple[str, str]:
    """Try until something listens there, and at least once."""
    ip, port = _resolved(address)
    while True:
        try:
            with socket.create_connection((ip, port), CONNECTING_SECONDS) as connection:
                return f"{ip}:{port}", connection.getsockname()[0]
        except OSError as error:
            if time.monotonic() >= deadline:
                raise InputError(
                    f"No Ray cluster answers at {address}: {error.strerror or error}. "
                    "Check the address, and that the cluster's head is up."
                ) from error
        time.sleep(0.2)


def vacant(address: str) -> tuple[str, str]:
    """Make sure that a head could listen there."""
    ip, port = _resolved(address)
    try:
        socket.create_server((ip, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen at {address}: {error.strerror}. Give this machine's name and a free port."
        ) from error
    return f"{ip}:{port}", ip


def _resolved(address: str) -> tuple[str, int]:
    try:
        host, port = split_address(address)
        ip = socket.gethostbyname(host)
    except (ValueError, OSError) as error:
        raise InputError(f"The address {address!r} cannot be used: {error}.") from error
    return "127.0.0.1" if ipaddress.ip_address(
        ip
    ).is_loopback else ip, port  # Ray takes no other for loopback
