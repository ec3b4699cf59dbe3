"""A real `deepresearch serve`, and a real Redis, each in a process of its own on loopback."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import httpx
import pytest

from tests.support.forks import start_forked
from tests.support.ports import REFUSING, Port
from tests.support.world import QUESTION, World

ENDED = ("succeeded", "failed", "cancelled")
_STRAYED = "The server was kept from reaching"
_TLS = httpx.create_ssl_context()  # never used, but each client would spend a while on making its own


def until(condition, seconds=90):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.03)
    return value


def environment(world, **settings):
    """None of the developer's keys or proxies. `api_keys="a,b"` sets DEEPRESEARCH_API_KEYS, and so on."""
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "TMPDIR", "SYSTEMROOT") if name in os.environ}
    settings = {"retry_wait": 0.01} | settings
    ours = {f"DEEPRESEARCH_{name.upper()}": str(value) for name, value in settings.items()}
    return kept | {"DUCKDUCKGO_API_BASE": f"http://{REFUSING}"} | world.environment | ours


def _stay_on_loopback(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        target = arguments[1] if event == "socket.connect" else arguments
        host = os.fsdecode(target[0] or "") if isinstance(target, tuple) else ""
        if not re.fullmatch(r"|localhost|::1|127(\.\d+){3}", host):
            print(_STRAYED, ascii(host), flush=True)
            raise OSError("tests stay on loopback")


def _serve(port, env, folder, log):
    from deepresearch_cli.cli.main import main

    offline = {name: value for name, value in os.environ.items() if name.startswith("LITELLM_")}
    os.environ.clear()
    os.environ.update(env | offline)
    os.chdir(folder)
    sys.addaudithook(_stay_on_loopback)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv = ["deepresearch", "serve", "--port", str(port)]
    main()


class _Process:
    """The server, forked with its libraries loaded already. It is handled as a `subprocess.Popen` is."""

    def __init__(self, *arguments):
        self._child = start_forked(_serve, *arguments)
        self.pid, self.kill, self.terminate = self._child.pid, self._child.kill, self._child.terminate

    def poll(self):
        return self._child.exitcode

    def wait(self, timeout=90):
        self._child.join(timeout)
        assert self.poll() is not None, "the server did not stop"
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)


class Service:
    """`with Service(world, api_keys="k") as service`. `http` calls `url` with `key`, the first of the keys."""

    def __init__(self, world, env=None, **settings):
        self.world = world
        self.env = environment(world, **settings) | (env or {})
        self.key = settings.get("api_keys", "").partition(",")[0] or None
        self._port = Port()
        self.port = self._port.number
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = Path(tempfile.mkstemp(".log", dir=world.home)[1])
        self.start()
        self.http = self.client(self.key)

    def start(self):
        """After `stop` or `kill`, it comes back on the same port."""
        self._log.write_text("")
        self.process = _Process(self.port, self.env, self.world.home, self._log)
        until(lambda: "Serving on" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    @property
    def log(self):
        return self._log.read_text()

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        return httpx.Client(base_url=self.url, headers=headers, timeout=90, limits=limits, verify=_TLS, trust_env=False)

    def post(self, query=QUESTION, **body):
        return self.http.post("/v1/research", json={"query": query, **body})

    def submit(self, query=QUESTION, **body):
        response = self.post(query, **body)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def get(self, id):
        return self.http.get(f"/v1/research/{id}").raise_for_status().json()

    def cancel(self, id):
        return self.http.delete(f"/v1/research/{id}").raise_for_status().json()

    def wait(self, id):
        return until(lambda: (job := self.get(id))["status"] in ENDED and job)

    def events(self, id, after=None):
        """Yields each as it comes."""
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        with self.http.stream("GET", f"/v1/research/{id}/events", headers=headers) as response:
            for line in response.raise_for_status().iter_lines():
                if line.startswith("data:"):
                    yield json.loads(line[5:])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.kill()
        self._port.release()
        assert _STRAYED not in self.log


@contextlib.contextmanager
def shared_service(tmp_path_factory, **settings):
    """For a module's fixture, so that pages are read once. Its world is `service.world`."""
    with World(tmp_path_factory.mktemp("home")) as world, Service(world, **settings) as service:
        yield service


class Redis:
    """Skips the test when there is no redis-server, except in CI."""

    def __init__(self, folder):
        if not shutil.which("redis-server"):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("redis-server is not installed")
        self._port = Port()
        self.port = self._port.number
        self.url, self._folder = f"redis://127.0.0.1:{self.port}/0", folder
        self.start()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(self._folder), "--appendonly", "yes"]
        self.process = subprocess.Popen(["redis-server", *options, "--save", ""], stdout=subprocess.DEVNULL)
        until(self._answers, 20)

    def _answers(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(16).startswith(b"+PONG")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._port.release()


class Gate:
    """Holds the scripted model's calls of one step, unanswered, until it is opened."""

    def __init__(self, world, step):
        self.held, self._step, self._open = [], step, threading.Event()
        world.model.before = self._hold

    def _hold(self, call):
        if call.step == self._step and not self._open.is_set():
            self.held.append(call)
            self._open.wait(120)

    def reached(self, calls=1):
        until(lambda: len(self.held) >= calls)

    def open(self):
        self._open.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()
