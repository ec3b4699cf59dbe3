"""How a run's events reach stderr: not at all, as JSON Lines, as plain lines, or as a live view."""

import asyncio
import os
import re
import sys
import threading
import time
from concurrent.futures import Future
from typing import Self

from deepresearch_cli.cli.streams import tell, tell_problem
from deepresearch_cli.domain import events
from deepresearch_cli.domain.errors import NothingCitable, UsageError
from deepresearch_cli.domain.events import Event
from deepresearch_cli.domain.result import Result, Usage
from deepresearch_cli.domain.text import one_line

STEPS = {
    "scout": "Taking a first look",
    "plan": "Planning",
    "research": "Researching",
    "review": "Reviewing the findings",
    "read": "Reading the sources",
    "write": "Writing",
    "check": "Checking each sentence",
}
_WORTH_RESUMING = ("partial", "failed")


def spending(usage: Usage) -> str:
    tokens = usage.input_tokens + usage.output_tokens
    usd = usage.cost_usd
    cost = "cost unknown" if usd is None else f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:.2f}"
    return f"{'at most ' * usage.estimated}{tokens:,} tokens · {'at most ' * bool(usage.estimated and usd)}{cost}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "es" if noun.endswith("ch") else "s")


class View:
    """The quiet view: it speaks only of what went wrong."""

    def __init__(self) -> None:
        self.began = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def show(self, event: Event) -> None:
        pass

    async def clarify(self, question: str) -> str:
        tell(f"\n{question}\n(Press Enter to go on without answering.)")
        answer: Future[str] = Future()
        answer.set_running_or_notify_cancel()
        threading.Thread(target=lambda: answer.set_result(sys.stdin.readline()), daemon=True).start()
        return await asyncio.wrap_future(answer)

    def conclude(self, result: Result) -> None:
        if error := result.error:
            label = {"partial": "Partial", "no_evidence": "No report", "interrupted": "Stopped"}
            tell_problem(label.get(result.status, "Error"), error.message, error.hint)
            paid = result.usage.model_calls or result.usage.searches
            if result.status in _WORTH_RESUMING and paid and error.code != UsageError.code:
                cap = re.match(r"Raise (--[a-z-]+)", error.hint)
                command = f"deepresearch resume {result.id}" + (f" {cap[1]} MORE" if cap else "")
                command += " --model STRONGER" if error.code == NothingCitable.code else ""
                tell(f"  To go on without paying again for what is done: {command}")


class JsonLines(View):
    def show(self, event: Event) -> None:
        tell(event.model_dump_json())

    def conclude(self, result: Result) -> None:
        """The last event has said it all."""


class Lines(View):
    def show(self, event: Event) -> None:
        match event.data:
            case events.RunStarted(models=models, resumed=resumed):
                tell(f"{'Resuming' if resumed else 'Run'} {event.run} ({models.lead or 'no model'})")
            case events.StepStarted(step=step):
                tell(f"{STEPS.get(step, step.capitalize())}…")
            case events.ResearcherStarted(researcher=number, question=question):
                tell(f"  {number}. {one_line(question, 150)}")
            case events.Retrying(reason=reason, seconds=seconds):
                tell(f"Trying again in {seconds:.0f} s. {reason}")
            case events.Warned(message=message):
                tell_problem("Warning", message)

    def conclude(self, result: Result) -> None:
        super().conclude(result)
        if earlier := [use.id for use in result.context_used if not use.dropped]:
            tell(f"With the context of {', '.join(earlier)}")
        usage = result.usage
        work = f"{count(usage.searches, 'search')} · {count(usage.pages, 'page')}"
        tell(f"Run {result.id} · {time.monotonic() - self.began:.0f} s · {work} · {spending(usage)}")


def choose_view(*, events: bool, quiet: bool) -> View:
    if events or quiet:
        return JsonLines() if events else View()
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from deepresearch_cli.cli.live import LiveView

        return LiveView()
    return Lines()
