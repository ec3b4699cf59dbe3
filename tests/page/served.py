"""A server with its tools on, and a thread as an HTTP caller has it."""

import sys

from tests.support.model import ScriptedModel
from tests.support.service import Service, until
from tests.support.world import PLAN, spawn, two_rounds

with ScriptedModel() as _fresh:
    _SCRIPT = _fresh.script | {"plan": PLAN, "research": two_rounds}


def reset(world):
    world.model.script, world.model.before, world.before_search = dict(_SCRIPT), lambda call: None, lambda request: None
    world.model.calls.clear()


class WithTools(Service):
    """Works in `folder`, and has a "browser" that writes the address it is given to `opened`."""

    def start(self):
        self.folder, self.opened = self.world.home / "folder", self.world.home / "opened"
        self.folder.mkdir(exist_ok=True)
        browser = f'"{sys.executable}" -c "import sys; open(sys.argv[1], \'w\').write(sys.argv[2])" "{self.opened}" %s'
        with self._log.open("w") as log:
            options = {"env": self.env | {"BROWSER": browser}, "cwd": self.folder, "stdout": log, "stderr": log}
            self.process = spawn("serve", "--port", self.port, "--open", "--local-tools", **options)
        until(lambda: "Serving on" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log


class Remote:
    def __init__(self, http, thread):
        self.http, self.path = http, f"/v1/threads/{thread}"

    def get(self, **params):
        return self.http.get(self.path, params=params).raise_for_status().json()

    def post(self, route, **body):
        return self.http.post(f"{self.path}/{route}", json=body)

    def settled(self):
        return until(lambda: (view := self.get())["state"] != "working" and view)

    def say(self, message, **body):
        response = self.post("messages", message=message, **body)
        assert response.status_code == 202, response.text
        return self.settled()

    def decide(self, n, choice, **body):
        response = self.post(f"approvals/{n}", choice=choice, **body)
        assert response.status_code == 202, response.text
        return self.settled()


def refused(response):
    return response.status_code, response.json()["error"]["code"]


def statuses(view):
    return [entry["action"]["status"] for entry in view["entries"] if entry["action"]]
