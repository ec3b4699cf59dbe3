"""What goes wrong with models."""

import json

import pytest

from tests.support.model import Say, quote_passages, refusal
from tests.support.ports import REFUSING
from tests.support.world import PLAN, QUESTION, cli


def outcome(ran):
    return ran.code, ran.json["kind"], ran.json["truncated"]


COMPLETE, PARTIAL, DIGEST = (0, "report", False), (3, "report", True), (3, "digest", True)


@pytest.fixture
def long_pages(world):
    """Enough evidence that a prompt can be too long."""
    for path in ("/history", "/tolls", "/traffic"):
        title, first, *_ = world.pages[path]
        more = [
            f"Ledger {n}{path[1:3]} of the Velmar bridge records {n * 37} entries. " + "It was kept by hand. " * 18
            for n in range(1, 14)
        ]
        world.publish(path, title, first, *(f"<h2>Part {n}</h2><p>{text}</p>" for n, text in enumerate(more)))


@pytest.mark.parametrize("status", [429, 500, 502])
def test_passing_failures_are_waited_out_as_asked(world, status):
    world.model.before = lambda call: refusal(status, Retry_After=0.05) if call.number <= 2 else None
    ran = world.ask("--json", "--events")
    assert outcome(ran) == COMPLETE
    assert {event["data"]["seconds"] for event in ran.events if event["type"] == "retry"} == {0.05}


def test_a_wait_of_an_hour_is_not_sat_through(world):
    world.model.before = lambda call: refusal(429, Retry_After=3600)
    ran = world.ask("--json")
    assert (ran.code, ran.json["error"]["retryable"], len(world.model.calls)) == (1, True, 1)


@pytest.mark.parametrize(
    "reply", [refusal(429, "Rate limit reached"), refusal(400, "Input is too long"), refusal(413, "Request too large")]
)
def test_a_researchers_prompt_shrinks_until_it_is_taken(world, long_pages, reply):
    world.model.before = lambda call: reply if call.step == "research" and call.size > 1300 else None
    assert outcome(world.ask("--json")) == COMPLETE
    assert any(call.size > 1300 for call in world.model.of("research"))


def test_a_writer_that_loses_kept_evidence_says_so(world, long_pages):
    too_long = refusal(400, "This model's maximum context length is 2000 tokens")
    world.model.before = lambda call: too_long if call.step == "write" and call.size > 2000 else None
    ran = world.ask("--json")
    assert outcome(ran) == PARTIAL and "kept passages were left out" in ran.json["report_markdown"]


def test_a_window_of_4096_tokens_completes_a_standard_run(world, long_pages):
    world.configure(context_window=4096)
    world.model.before = lambda call: refusal(400, "too long") if call.size + call.max_tokens > 4096 else None
    ran = world.ask("--json", question=f"{QUESTION} " + "Please be thorough about all of this. " * 400)
    assert outcome(ran) == COMPLETE
    assert all(call.answered for call in world.model.calls) and len(world.model.of("write")) > 1


@pytest.mark.parametrize(
    ("reply", "step", "code", "named"),
    [
        (refusal(401, "Incorrect API key provided: sk-private"), "plan", "provider_auth", "MY_KEY"),
        (refusal(404, "The model does not exist"), "plan", "unknown_model", "--model"),
        (refusal(400, "The model has been decommissioned"), "research", "unknown_model", "--worker-model"),
        (refusal(402, "Payment required"), "plan", "provider_no_credit", "--provider"),
        (refusal(429, "You exceeded your current quota"), "plan", "provider_no_credit", "--provider"),
    ],
)
def test_what_no_retry_can_mend_stops_at_once(world, monkeypatch, reply, step, code, named):
    monkeypatch.setenv("MY_KEY", "sk-private")
    world.configure(key_env="MY_KEY", concurrency=1)
    world.model.before = lambda call: reply if call.step == step else None
    ran = world.ask("--json")
    assert (ran.code, ran.json["error"]["code"], ran.json["report_markdown"]) == (1, code, "")
    assert len(world.model.of(step)) == 1
    assert named in ran.err and "'scripted'" in ran.err and "sk-private" not in ran.out + ran.err


def test_a_provider_that_is_down_is_exit_1_and_costs_nothing(world):
    world.configure(api_base=f"http://{REFUSING}/v1")
    ran = world.ask("--json")
    assert (ran.code, ran.json["usage"]["input_tokens"]) == (1, 0) and "could not be reached" in ran.err


def test_reasoning_and_prose_around_a_reply_are_ignored(world):
    def wrapped(call):
        reply = world.model.usual(call)
        body = reply if call.step == "write" else f"Sure:\n```json\n{json.dumps(reply)}\n```\nDone."
        return f'<think>Perhaps {{"tasks": [], "essential": []}} would do. Musing.</think>{body}'

    plain = world.ask("--json").json
    world.model.before = wrapped
    ran = world.ask("--json")
    assert (ran.json["report_markdown"], ran.json["warnings"]) == (plain["report_markdown"], [])


@pytest.mark.parametrize("reply", ['{"steps": [1, 2]}', "I would rather chat."])
@pytest.mark.parametrize("step", ["plan", "research", "review"])
def test_an_unusable_reply_gets_one_correction_and_then_a_default(world, step, reply):
    world.model.script["plan"] = PLAN | {"tasks": PLAN["tasks"][: 1 if step == "research" else 2]}
    world.model.before = lambda call: reply if call.step == step else None
    ran = world.ask("--json")
    assert outcome(ran) == COMPLETE and "no usable reply" in ran.json["warnings"][0]
    assert ["could not be used" in call.user for call in world.model.of(step)] == [False, True]


def test_an_endpoint_that_rejects_json_schema(world):
    refused = refusal(400, "response_format is not supported")
    world.model.before = lambda call: refused if "response_format" in call.request.json else None
    ran = world.ask("--json")
    assert outcome(ran) == COMPLETE and "refused json_schema" in ran.json["warnings"][0]


@pytest.mark.parametrize("step", ["plan", "research", "write"])
@pytest.mark.parametrize(
    "fault", [Say(""), Say('{"tasks": [', finish=None), Say("x", wait=60), Say("x", reasoning=10**6)]
)
def test_an_empty_broken_or_absent_reply_is_tried_again(world, step, fault):
    world.configure(request_timeout=4 if fault.wait else 300)
    world.model.before = lambda call: fault if (call.step, call.number) == (step, 1) else None
    ran = world.ask("--json", "--depth", "quick")
    assert outcome(ran) == COMPLETE and len(world.model.of(step)) > 1
    assert ran.json["usage"]["output_tokens"] >= world.model.billed[1]


def test_a_report_that_hits_the_output_limit_is_continued(world):
    def in_two(call):
        head, _, tail = quote_passages(call).partition("## Details")
        return f"## Details{tail}" if "<so_far>" in call.user else Say(f"{head}Half a sent", finish="length")

    whole = world.ask().out
    world.model.script["write"] = in_two
    ran = world.ask()
    assert (ran.code, ran.out) == (0, whole)
    world.model.script["write"] = lambda call: Say(f"{quote_passages(call)} And th", finish="length")
    endless = world.ask("--json")
    assert outcome(endless) == PARTIAL and "And th" not in endless.out


def test_one_researcher_of_three_fails_for_good(world):
    world.model.before = lambda call: refusal(500) if "toll" in call.tag("task") else None
    ran = world.ask("--json")
    assert outcome(ran) == PARTIAL and "23,000" in ran.out and "1931" in ran.out
    assert [gap["kind"] for gap in ran.json["gaps"] if "toll" in gap["text"]] == ["failed"]


def test_every_researcher_failing_is_a_failure(world):
    world.model.before = lambda call: refusal(500) if call.step == "research" else None
    ran = world.ask()
    assert (ran.code, ran.out) == (1, "")


def test_a_writer_that_fails_for_good_leaves_a_digest_that_resume_finishes(world):
    world.model.before = lambda call: refusal(500) if call.step == "write" else None
    assert outcome(world.ask("--json")) == DIGEST
    searches, calls = len(world.queries), len(world.model.calls)
    world.model.before = lambda call: None
    cli("cache", "clear")
    assert outcome(cli("resume", "last", "--json", "-m", "another")) == COMPLETE
    assert len(world.queries) == searches
    assert [(call.step, call.model) for call in world.model.calls[calls:] if call.step != "check"] == [
        ("write", "another")
    ]
