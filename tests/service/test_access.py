import re
import signal
import socket
import threading
from pathlib import Path

import httpx
import pytest

from tests.support.forks import fork
from tests.support.ports import REFUSING
from tests.support.service import Service, until
from tests.support.world import cli


def test_a_key_is_needed_in_either_header_but_not_for_health(service):
    with service.client() as anyone:
        assert anyone.get("/health").json()["ready"] is True
        for headers in ({}, {"Authorization": "Bearer alic"}, {"X-API-Key": "alice,bob"}, {"X-API-Key": b"\xe9"}):
            refused = anyone.get("/v1/models", headers=headers)
            assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
        assert anyone.get("/v1/models", headers={"X-API-Key": "bob"}).status_code == 200


def test_a_key_sees_only_its_own_jobs(service, finished):
    url = f"/v1/research/{finished['id']}"
    with service.client("bob") as bob:
        answers = [bob.get(url), bob.delete(url), bob.get(f"{url}/events"), bob.get(f"{url}/report")]
        assert {answer.text for answer in answers} == {bob.get("/v1/research/000000000000").text}
        assert finished["id"] not in bob.get("/v1/research").text
        follow_up = {"query": "More?", "context_job_ids": [finished["id"]]}
        assert bob.post("/v1/research", json=follow_up).status_code == 422


def test_only_listed_origins_pass_cors(service):
    def allowed(origin):
        asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key,content-type"}
        response = service.http.options("/v1/research", headers={"Origin": origin, **asks})
        return response.is_success and response.headers["access-control-allow-origin"] == origin

    assert allowed("https://app.example")
    assert not allowed("https://other.example")


def test_the_api_reference_loads_nothing_from_another_host(service):
    page = service.http.get("/docs").text
    assert "//" not in page
    assert all(service.http.get(path).is_success for path in re.findall(r'(?:src|href)="([^"]+)"', page))


def test_a_keyless_server_is_the_local_users_and_answers_no_foreign_page(world):
    run = world.ask("-p", "none", "--json").json
    with Service(world, provider="none", retention_days=1e-5) as service:
        assert service.get(run["id"])["result"] == run
        assert [event["type"] for event in service.events(run["id"])] == ["run.finished"]
        for headers, status in [
            ({"Host": "rebound.example"}, 403),
            ({"Host": "127.0.0.1.example:80"}, 403),
            ({"Origin": "https://other.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Origin": service.url}, 200),
            ({"Host": f"localhost:{service.port}"}, 200),
            ({"Host": "[::1]:8080"}, 200),
        ]:
            assert service.http.get("/v1/research", headers=headers).status_code == status, headers

        id = service.submit(idempotency_key="k")
        until(lambda: service.http.get(f"/v1/research/{id}").status_code == 404)
        assert [kept["id"] for kept in cli("list", "--json").json] == [run["id"]]
        assert service.submit(idempotency_key="k") != id


def test_limits_answer_429_and_a_key_is_revoked_without_a_restart(world):
    keys, release = Path("keys").absolute(), threading.Event()
    keys.write_bytes(b"\xef\xbb\xbfone  # the web app\r\n# four\r\n\r\ntwo, three\r\n")
    world.before_search = lambda request: release.wait(60) and None
    limits = {"max_queue": 2, "concurrency": 1, "rate_limit": "2/hour", "request_limit": "200 per hour"}
    with Service(world, provider="none", api_keys_file=keys, **limits) as service:
        one, two, three = map(service.client, ("one", "two", "three"))

        def post(client, **body):
            return client.post("/v1/research", json={"query": "Toll?", **body})

        first, waiting = post(one, idempotency_key="k").json(), post(one).json()
        for refused, code in ((post(one), "rate_limited"), (post(two), "queue_full")):
            assert (refused.status_code, refused.json()["error"]["code"]) == (429, code)
            assert int(refused.headers["retry-after"]) >= 1
        assert post(one, idempotency_key="k").json()["id"] == first["id"]
        assert one.get(waiting["poll_url"]).json()["status"] == "queued"
        assert one.delete(waiting["poll_url"]).json()["status"] == "cancelled"
        assert post(two).status_code == 202
        release.set()
        assert [three.get("/v1/models").status_code for _ in range(201)] == [200] * 200 + [429]

        keys.write_text("two\n")
        until(lambda: one.get("/v1/models").status_code == 401)
        assert two.get("/v1/models").status_code == 200


PRODUCTION = {"ENVIRONMENT": "Production", "API_KEYS": "k", "WEBHOOK_SECRET": "s"}


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        (PRODUCTION | {"API_KEYS": " , "}, "set DEEPRESEARCH_API_KEYS"),
        (PRODUCTION | {"WEBHOOK_SECRET": ""}, "set DEEPRESEARCH_WEBHOOK_SECRET"),
        (PRODUCTION | {"CORS_ORIGINS": "https://app.example,*"}, "instead of *"),
        ({"ENVIRONMENT": "prod"}, "'development' or 'production'"),
        ({"HOST": "0.0.0.0"}, "With no API keys"),
        ({"CORS_ORIGINS": "*"}, "With no API keys"),
        ({"CORS_ORIGINS": "app.example"}, "a scheme and a host"),
        ({"RATE_LIMIT": "60"}, "60/minute"),
        ({"API_KEYS": "one two"}, "spaces"),
        ({"API_KEYS": '"one,two"'}, "quotes"),
        ({"API_KEYS_FILE": "missing"}, "Cannot read"),
        ({"PROVIDER": "openai"}, "has no key"),
        ({"REDIS_URL": "reddis://:hunter2@127.0.0.1"}, "not a Redis address"),
        ({"REDIS_URL": "redis://:hunter2@{closed}"}, "Redis cannot be used"),
        ({}, "Cannot listen"),
    ],
)
def test_it_does_not_start_when_it_is_set_up_wrongly(monkeypatch, variables, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for name, value in variables.items():
            monkeypatch.setenv(f"DEEPRESEARCH_{name}", value.format(closed=REFUSING))
        ran = cli("serve", "--port", taken.getsockname()[1])
    assert ran.code == (1 if "cannot be used" in words else 2)
    assert words in ran.err
    assert "hunter2" not in ran.err


@pytest.mark.usefixtures("world")
def test_on_port_0_it_names_the_port_that_it_was_given():
    server = fork("serve", "--port", 0)
    try:
        url = until(lambda: re.search(r"Serving on (\S+) ", server.err))[1]
        assert httpx.get(f"{url}/health", timeout=90).json()["ready"] is True
    finally:
        server.signal(signal.SIGTERM)
        server.finish()


@pytest.mark.parametrize("line", ["web app: hunter2", "'hunter2'", "DEEPRESEARCH_API_KEYS=hunter2"])
def test_a_line_of_the_keys_file_that_is_not_just_keys_is_named_but_not_shown(monkeypatch, line):
    Path("keys").write_text(f"one\n{line}\n")
    monkeypatch.setenv("DEEPRESEARCH_API_KEYS_FILE", "keys")
    ran = cli("serve", "--port", 0)
    assert (ran.code, "line 2 of keys" in ran.err, "hunter2" in ran.err) == (2, True, False)


def test_a_server_setting_in_dotenv_is_refused_rather_than_ignored():
    Path(".env").write_text("DEEPRESEARCH_ENVIRONMENT=production\n")
    assert "cannot be set in ./.env" in cli("serve", "--port", 0).err
