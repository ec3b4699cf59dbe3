import csv
import json
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest

from deepresearch_cli.domain.errors import StoreError
from deepresearch_cli.reading.builtin import extractors
from deepresearch_cli.reading.extraction import Extraction
from deepresearch_cli.store.shelf import DiskShelf
from tests.support.forks import fork, wait_until
from tests.support.model import Say, refusal
from tests.support.world import cli

WHO, TOLL, TRAFFIC = (
    "Which chief engineer designed the Velmar bridge?",
    "What is the toll by car on the Velmar bridge?",
    "What is the daily traffic in vehicles on the Velmar bridge?",
)
KEY = {WHO: "Ilse Brandvold", TOLL: "4.5 crowns", TRAFFIC: "23000"}
SHORT = {WHO: "Ilse Brandvold", TOLL: "4.50 crowns", TRAFFIC: "23,000"}
SEARCH_USD = 0.008


def kind(call):
    starts = {"You answer from memory": "closed", "You read out": "read", "You mark": "judge"}
    return next((name for start, name in starts.items() if call.system.startswith(start)), call.step)


@pytest.fixture(autouse=True)
def cheap_runs(monkeypatch, tmp_path):
    """Of these hundred runs, none starts an extraction process or loads certificates."""

    async def extract(_, file):
        return next(extractor for extractor in extractors() if extractor.accepts(file)).extract(file)

    monkeypatch.setattr(Extraction, "warm", lambda _: None)
    monkeypatch.setattr(Extraction, "extract", extract)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))


@pytest.fixture
def bench(world):
    """The world, with a model that knows only the toll by heart, and three questions."""
    world.short = dict(SHORT)

    def other(call):
        question = call.tag("question")
        if kind(call) == "closed":
            return "The toll is 4.50 crowns." if question == TOLL else "It is Otto."
        if kind(call) == "judge":
            return {"correct": call.tag("answer") in call.tag("expected")}
        return {"answer": "Otto" if "Otto" in call.tag("response") else world.short[question]}

    world.model.script |= {
        "other": other,
        "plan": lambda call: {"tasks": [{"question": call.tag("question"), "queries": [call.tag("question")]}]},
    }
    write(KEY)
    return world


def write(key):
    Path("q.jsonl").write_text("".join(json.dumps({"question": q, "answer": a}) + "\n" for q, a in key.items()))


def evaluate(*arguments):
    return cli("eval", "q.jsonl", "--depth", "quick", *arguments)


def outcomes(ran):
    return [trial["outcome"] for trial in ran.json["trials"]]


def repeated(world):
    sent = Counter((call.model, call.system, call.user) for call in world.model.calls if call.answered)
    return [prompt for prompt, times in sent.items() if times > 1]


def dollars(world):
    prices = {"worker": (0.2, 1)}
    return len(world.queries) * SEARCH_USD + sum(
        (call.bill.input * price_in + call.bill.output * price_out) / 1e6
        for call in world.model.calls
        for price_in, price_out in [prices.get(call.model, (2, 10))]
    )


def add_provider(world, name, extra=""):
    with (world.home / "config.toml").open("a") as config:
        config.write(f'[providers.{name}]\nmodel = "openai/{name}"\napi_base = "{world.model.url}/v1"\n{extra}\n')


def test_research_is_scored_beside_the_baseline_and_a_second_start_is_free(bench):
    ran = evaluate("--baseline", "--json")
    assert (ran.code, outcomes(ran)) == (0, ["correct", "wrong", "correct", "correct", "correct", "wrong"])
    research, closed = ran.json["scores"]
    assert (research["accuracy"], research["supported"], closed["accuracy"], closed["supported"]) == (1, 1, 1 / 3, None)
    assert research["sources"] >= 1
    assert ran.json["usage"]["cost_usd"] == pytest.approx(dollars(bench))
    assert research["cost_usd"] + closed["cost_usd"] < dollars(bench)
    assert not any("passage" in call.user for call in bench.model.calls if kind(call) == "closed")
    assert {run["id"] for run in cli("list", "--json").json} == {trial["run"] for trial in ran.json["trials"][::2]}

    spent = len(bench.model.calls), len(bench.queries)
    assert evaluate("--baseline", "--json").json == ran.json
    table = evaluate("--baseline", "-q")
    assert (len(bench.model.calls), len(bench.queries), table.err) == (*spent, "")
    assert " ".join(table.out.splitlines()[2].split()).startswith("scripted (no research) 33% (6%–79%) 1 2 0 0 0 ")
    assert "exact match" in table.out


def test_a_new_name_starts_afresh_and_a_new_key_only_grades_again(bench):
    evaluate("--limit", 1)
    write({WHO: "Otto"})
    calls = len(bench.model.calls)
    assert (outcomes(evaluate("--json")), len(bench.model.calls)) == (["wrong"], calls)
    evaluate("--name", "again")
    assert len(bench.model.calls) == 2 * calls


def test_mentioning_the_expected_words_is_not_answering(bench):
    write({WHO: "chief engineer", TOLL: "nine shillings"})
    bench.short[TOLL] = "nine shillings"  # right, but from the reader's memory and not in the report
    ran = evaluate("--json")
    assert "chief engineer" in cli("show", ran.json["trials"][0]["run"]).out
    assert outcomes(ran) == ["wrong", "no_answer"]
    assert not any("shillings" in call.user for call in bench.model.calls)


def test_a_judge_reads_for_everyone_and_rules_only_on_what_does_not_match(bench):
    add_provider(bench, "umpire")
    write({WHO: "Dr Ilse Brandvold", TOLL: "4.5 crowns", TRAFFIC: "9"})
    assert outcomes(evaluate("--json")) == ["wrong", "correct", "wrong"]
    bench.model.calls.clear()
    assert outcomes(evaluate("--judge", "umpire", "--json")) == ["correct", "correct", "wrong"]
    assert Counter((call.model, kind(call)) for call in bench.model.calls) == {
        ("umpire", "read"): 3,
        ("umpire", "judge"): 2,
    }


@pytest.mark.parametrize(("flag", "caps"), [("--token-budget", (16_000, 22_000)), ("--budget", (0.11, 0.13))])
def test_one_budget_holds_over_providers_grading_and_starts(bench, flag, caps):
    add_provider(bench, "second", "input_price = 2\noutput_price = 10")
    bench.model.count_input = lambda call: int(call.size * 1.4)
    command = ("-p", "scripted", "-p", "second", "--baseline", "--judge", "second", "--jobs", 6, "--json")

    def spent():
        return dollars(bench) if flag == "--budget" else sum(bench.model.billed)

    for given, cap in [((flag, caps[0]), caps[0]), ((), caps[0]), ((flag, caps[1]), caps[1])]:
        ran = evaluate(*command, *given)
        assert (ran.code, "skipped" in outcomes(ran), "failed" in outcomes(ran)) == (3, True, False)
        assert 0 < spent() <= cap
    ran = evaluate(*command, flag, caps[1] * 100)
    assert (ran.code, [score["accuracy"] for score in ran.json["scores"]]) == (0, [1, 1 / 3, 1, 1 / 3])
    usage = ran.json["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == bench.model.billed

    in_pieces = Counter(map(kind, bench.model.calls))
    bench.model.calls.clear()
    evaluate(*command, "--name", "in one go")
    assert in_pieces == Counter(map(kind, bench.model.calls))


def test_nothing_is_bought_that_the_ledger_cannot_record(bench, monkeypatch):
    put = DiskShelf.put

    def full(shelf, key, *rest):
        if key.startswith("journal/eval-"):
            raise StoreError("The disk is full.")
        put(shelf, key, *rest)

    monkeypatch.setattr(DiskShelf, "put", full)
    ran = evaluate("--baseline", "--budget", 1)
    assert (ran.code, "The disk is full" in ran.out, bench.model.calls, bench.queries) == (3, True, [], [])


def test_a_money_budget_needs_every_price_before_anything_is_spent(bench):
    add_provider(bench, "unpriced")
    ran = evaluate("--judge", "unpriced", "--budget", 1)
    assert (ran.code, "price of openai/unpriced" in ran.err, bench.model.calls) == (2, True, [])
    assert evaluate("--judge", "unpriced", "--limit", 1).code == 0


def test_failures_count_against_accuracy_are_shown_and_are_tried_again(bench):
    bench.model.before = lambda call: refusal(400, "nope") if call.step == "write" and TOLL in call.user else None
    ran = evaluate()
    assert (ran.code, ran.out.splitlines()[1].split()[1:8]) == (3, ["67%", "(21%–94%)", "2", "0", "0", "1", "0"])
    assert "scripted: 1 failed. Provider 'scripted' refused" in ran.out
    bench.model.before = lambda call: None
    assert (outcomes(evaluate("--json")), repeated(bench)) == (["correct"] * 3, [])


def test_running_again_is_advised_only_where_it_can_help(bench):
    bench.model.script["write"] = "The population remains stable."
    ran = evaluate("--limit", "1")
    assert "1 of 1 answers are missing" in ran.err
    assert "same command" not in ran.err
    assert "same command" in evaluate("--token-budget", "10").err


def test_a_refused_key_stops_that_provider_alone(bench):
    add_provider(bench, "locked")
    bench.model.before = lambda call: refusal(401) if call.model == "locked" else None
    ran = evaluate("-p", "locked", "-p", "scripted", "--jobs", 1, "--json")
    assert outcomes(ran) == ["failed", "correct", "skipped", "correct", "skipped", "correct"]
    assert (ran.code, evaluate("-p", "locked").code) == (3, 1)


def test_finding_nothing_is_no_answer(bench):
    write({"Xylophone quokka zeppelin?": "yes"})
    ran = evaluate("--json")
    assert (ran.code, outcomes(ran), ran.json["scores"][0]["accuracy"]) == (0, ["no_answer"], 0)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_questions_run_together_within_the_providers_concurrency(bench, concurrency):
    bench.configure(concurrency=concurrency)
    together, met = threading.Barrier(3), []

    def meet(call):
        if call.step == "plan":
            try:
                met.append(together.wait(120 if concurrency == 3 else 1))
            except threading.BrokenBarrierError:
                return

    bench.model.before = meet
    assert (evaluate("--jobs", 3).code, len(met)) == (0, 3 if concurrency == 3 else 0)


def test_an_interrupted_evaluation_shows_its_table_keeps_its_lock_and_resumes(bench):
    reached = threading.Event()

    def stall(call):
        if call.step == "write" and TOLL in call.user:
            reached.set()
            return Say("", finish=None, wait=240)
        return None

    bench.model.before = stall
    process = fork("eval", "q.jsonl", "--depth", "quick", "--jobs", 1, "--json")
    try:
        wait_until(lambda: reached.is_set() or not process.alive)
        assert "being run by another process" in evaluate().err
    finally:
        process.signal(signal.SIGINT)
        ran = process.finish()
    assert (ran.code, ran.json["status"], outcomes(ran)) == (130, "interrupted", ["correct", "skipped", "skipped"])
    bench.model.before = lambda call: None
    ran = evaluate("--json")
    assert (outcomes(ran), repeated(bench), ran.json["usage"]["estimated"]) == (["correct"] * 3, [], True)


def test_articles_keep_the_benchmarks_ids_and_prompts(bench):
    task = {"id": 51, "topic": "Travel", "language": "en", "prompt": f" {WHO}\n\n为什么？"}
    Path("q.jsonl").write_text(json.dumps(task))
    Path("raw").mkdir()
    ran = evaluate("-p", "scripted:vendor/big", "--articles", "raw", "--json")
    assert (outcomes(ran), ran.json["scores"][0]["accuracy"]) == (["ungraded"], None)
    report = cli("show", "last").out
    written = json.loads(Path("raw/scripted-vendor-big.jsonl").read_text())
    assert written == {"id": 51, "prompt": task["prompt"], "article": report}
    assert bench.web.url in report


def test_articles_of_providers_with_like_names_are_kept_apart(bench):
    Path("raw").mkdir()
    assert evaluate("-p", "scripted:a/b", "-p", "scripted:a-b", "--limit", 1, "--articles", "raw").code == 0
    assert sorted(path.name for path in Path("raw").iterdir()) == ["scripted-a-b.jsonl", "scripted-a-b_.jsonl"]


def test_text_stays_text_in_the_spreadsheet_and_the_terminal(bench):
    question = f"=1+1 \x1b[2J{WHO}"
    bench.short[f"=1+1 {WHO}"] = "@Ilse Brandvold"
    Path("q.jsonl").write_text(json.dumps({"id": "+1", "question": question, "answer": "-2"}))
    ran = evaluate("--csv", "out.csv")
    (row,) = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert [row[name][:3] for name in ("id", "question", "expected", "answer")] == ["'+1", "'=1", "'-2", "'@I"]
    assert "\x1b" not in ran.out + ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-p", "none"), "needs a model"),
        (("-p", "scriptd"), "Did you mean 'scripted'"),
        (("-p", "scripted", "-p", "Scripted"), "named twice"),
        (("--budget", "nan"), "not a valid budget"),
        (("--csv", "q.jsonl"), "would replace the questions"),
        (("--articles", "missing"), "does not exist"),
    ],
)
def test_wrong_usage_spends_nothing(bench, arguments, message):
    ran = evaluate(*arguments)
    assert (ran.code, message in ran.err, bench.model.calls, bench.queries) == (2, True, [], [])
