"""Ports that no other test can be given: one that refuses, and those of servers that stop and come back."""

import atexit
import errno
import random
import socket

# A port that the system chose can be handed to another test the moment its server stops. These lie below the range that
# it chooses from (32768 and up on Linux, 49152 elsewhere), so they go only to those who ask for them by number.
_NUMBERS = range(20_000, 32_768)

_closed = socket.socket()
_closed.bind(("127.0.0.1", 0))
atexit.register(_closed.close)
REFUSING = f"127.0.0.1:{_closed.getsockname()[1]}"
"""An address that is ours and never listens."""


class Port:
    """A free TCP port on loopback that no other test gets until `release`.

    Holding the UDP port of the same number is the lock between processes: it is no hindrance to a TCP server.
    """

    def __init__(self):
        # At random, so that a client left over from one test does not find the next one's server.
        for self.number in random.sample(_NUMBERS, 100):
            self._lock = socket.socket(type=socket.SOCK_DGRAM)
            try:
                self._lock.bind(("127.0.0.1", self.number))
                socket.create_server(("127.0.0.1", self.number)).close()
                return
            except OSError as error:
                self.release()
                if error.errno != errno.EADDRINUSE:
                    raise
        raise OSError(f"no free port in {_NUMBERS}")

    def release(self):
        self._lock.close()
