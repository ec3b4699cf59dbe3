import contextlib
import os
import re
import socket

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support.ports import REFUSING
from tests.support.server import Server
from tests.support.world import World

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

_INHERITED = re.compile(r"DEEPRESEARCH_.*|OTEL_.*|.*_(API_KEY|API_BASE|BASE_URL|PROXY)|NO_COLOR|FORCE_COLOR", re.I)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home and working folder, and none of the developer's keys or endpoints."""
    for name in filter(_INHERITED.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setenv("DEEPRESEARCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DEEPRESEARCH_RETRY_WAIT", "0.01")
    # ddgs connects outside Python, where the guard below cannot see it.
    monkeypatch.setenv("DUCKDUCKGO_API_BASE", f"http://{REFUSING}")
    (tmp_path / "home").mkdir()
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Fail any test that looks up or connects to another host."""
    strays = []

    def guard(owner, name, host_of):
        real = getattr(owner, name)

        def guarded(*args, **kwargs):
            host = host_of(args)
            host = host.decode() if isinstance(host, bytes) else host
            if host not in (None, "localhost", "::1") and not host.startswith("127."):
                strays.append(host)
                raise OSError(f"tests stay on loopback, not {host}")
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, guarded)

    guard(socket, "getaddrinfo", lambda args: args[0])
    guard(socket.socket, "connect", lambda args: args[1][0] if isinstance(args[1], tuple) else None)
    yield
    assert not strays


@pytest.fixture
def in_turn(tmp_path_factory):
    """Over all workers, one such test at a time: a crowd of processes can starve a server past a short lease."""
    with FileLock(tmp_path_factory.getbasetemp().parent / "in-turn.lock"):
        yield


@pytest.fixture
def serve():
    """Start loopback servers that stop with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda routes=None: stack.enter_context(Server(routes))


@pytest.fixture
def world(home, monkeypatch):
    """A small web, a search service and a scripted model, all configured, and the command to run against them."""
    with World(home) as world:
        for name, value in world.environment.items():
            monkeypatch.setenv(name, value)
        yield world
