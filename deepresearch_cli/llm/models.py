"""A run's calls to its models: fitted, budgeted, retried and journalled."""

import asyncio
import copy
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from deepresearch_cli.domain.base import Data
from deepresearch_cli.domain.errors import ProviderError
from deepresearch_cli.domain.events import Emitter
from deepresearch_cli.domain.provider import Role
from deepresearch_cli.domain.text import inert
from deepresearch_cli.llm import wire
from deepresearch_cli.llm.budget import Budget, Cost
from deepresearch_cli.llm.choice import Model, Team
from deepresearch_cli.llm.failures import FATAL, FORMAT_REFUSED, RATE_LIMITED, TOO_LONG, CallFailed
from deepresearch_cli.llm.prompt import Prompt
from deepresearch_cli.llm.replies import parse_reply, strict_schema, without_reasoning
from deepresearch_cli.llm.sizing import LEAST_AFFORDED_LEVEL, LEVELS, Ladder, price
from deepresearch_cli.retry import Pace, retrying
from deepresearch_cli.store.journal import Journal
from deepresearch_cli.store.runs import digest

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
Cut = Literal["budget", "provider"]
BAD_REPLY = "bad_reply"
_TRIES = 6
_LIMITS_BEFORE_SHRINKING = 3
_FORMATS = ("json_schema", "json_object", None)
_CUT_SHORT = ("length", "max_tokens", "MAX_TOKENS", "model_context_window_exceeded")
_REFUSED = ("content_filter", "refusal", "SAFETY", "RECITATION", "error")


@dataclass(frozen=True)
class Answer(Generic[T]):
    value: T
    shown: int
    """How many of the prompt's items the model saw."""
    cut: Cut | None = None
    """What made the call smaller than the model's stated window allows, if it lost anything by that."""
    finished: bool = True
    inherited: bool = False
    """Another model gave it, before the run was resumed."""


class Reply(Data):
    """A completion, as the journal keeps it."""

    text: str
    shown: int
    cut: Cut | None
    finished: bool
    model: str | None = None
    """Not in every stored reply. One without it counts as the present model's, so that it is not paid for twice."""


class Models:
    """Every method raises `ProviderError` when the provider fails for good, and `CapReached` when it cannot pay."""

    def __init__(self, team: Team, budget: Budget, journal: Journal, events: Emitter, retry_wait: float) -> None:
        self.team = team
        self.warn = events.warn
        self._budget = budget
        self._journal = journal
        self._events = events
        self._retry_wait = retry_wait
        self._lanes: dict[str, tuple[asyncio.Semaphore, Pace]] = {}
        self._format: dict[str, int] = {}
        self._fatal: dict[str, CallFailed] = {}

    def with_team(self, team: Team) -> "Models":
        """Other models under the same budget, and the same limits on each provider."""
        other = copy.copy(self)
        other.team = team
        return other

    def _lane(self, model: Model) -> tuple[asyncio.Semaphore, Pace]:
        return self._lanes.setdefault(model.provider_name, (asyncio.Semaphore(model.provider.concurrency), Pace()))

    def model(self, role: Role) -> Model:
        return self.team.lead if role == "lead" else self.team.worker

    async def decide(self, place: str, role: Role, prompt: Prompt, schema: type[M], *, output_tokens: int) -> Answer[M]:
        """A reply that fits `schema`, after at most one corrected retry; else `ProviderError` with `BAD_REPLY`."""
        model = self.model(role)
        shape = strict_schema(schema, bounded=model.self_hosted)
        ladder = Ladder(model, prompt, output_tokens, shape)
        for attempt in ("", "/corrected"):
            reply = await self._call(place + attempt, ladder, schema.__name__)
            try:
                if not reply.finished:
                    raise ValueError("it was cut off for being too long")
                return Answer(parse_reply(reply.text, schema), reply.shown, reply.cut)
            except ValueError as error:
                problem = str(error)
            correction = (
                f"Your last reply could not be used: {problem}. Reply with one short JSON object, "
                f"with exactly the keys {', '.join(schema.model_fields)}, and nothing else."
            )
            ladder = Ladder(model, prompt.followed_by(correction), output_tokens, shape, 1 if reply.finished else 2)
        raise ProviderError(f"{model.name} gave no usable reply: {problem}.", code=BAD_REPLY)

    async def write(
        self, place: str, prompt: Prompt, *, output_tokens: int, on_text: Callable[[str], None], inherit: bool = True
    ) -> Answer[str]:
        """The lead's prose. `on_text` is given the text so far, which starts over if the call is retried.

        Without `inherit`, what another model wrote at this place is passed over.
        """
        ladder = Ladder(self.team.lead, prompt, output_tokens)
        reply = await self._call(place, ladder, "", lambda text: on_text(_prose(text)))
        inherited = reply.model not in (None, ladder.model.name)
        if inherited and not inherit:
            own = f"{place}/by/{digest(ladder.model.name)}"
            return await self.write(own, prompt, output_tokens=output_tokens, on_text=on_text)
        return Answer(_prose(reply.text), reply.shown, reply.cut, reply.finished, inherited)

    async def _call(self, place: str, ladder: Ladder, name: str, on_text: Callable[[str], None] | None = None) -> Reply:
        # The key is what was asked, not what fitted, so a step is found again under any model or budget.
        # One that had to be cut, or was cut short, holds only as long as those stay the same.
        asked = ladder.prompt.whole()
        limits = [asked, ladder.model.name, astuple(self._budget.caps)]
        if reply := self._journal.get(place, asked, Reply) or self._journal.get(place, limits, Reply):
            return reply
        floor = rate_limits = 0

        async def attempt() -> Reply:
            nonlocal floor, rate_limits
            while True:
                form = self._format.get(ladder.model.name, 0 if ladder.model.provider.json_schema else 1)
                try:
                    return await self._send(ladder, floor, _response_format(form, name, ladder.schema), on_text)
                except CallFailed as error:
                    rate_limits += error.code == RATE_LIMITED
                    if error.code == TOO_LONG and floor < LEVELS - 1:
                        floor += 1
                    elif error.code == FORMAT_REFUSED and ladder.schema and _FORMATS[form]:
                        self._format[ladder.model.name] = form + 1
                        self.warn(f"{ladder.model.name} refused {_FORMATS[form]} replies; asking more plainly.")
                    else:
                        # A limit that keeps refusing may be smaller than the request, and no wait would cure that.
                        if error.code == RATE_LIMITED and rate_limits >= _LIMITS_BEFORE_SHRINKING:
                            floor = min(max(floor, 2) + 2, LEVELS - 1)
                        raise

        reply = await retrying(
            attempt,
            tries=_TRIES,
            first_wait=self._retry_wait,
            pace=self._lane(ladder.model)[1],
            on_wait=self._events.retrying,
        )
        self._journal.put(place, limits if reply.cut else asked, reply)
        return reply

    async def _send(
        self, ladder: Ladder, floor: int, response_format: dict[str, Any] | None, on_text: Callable[[str], None] | None
    ) -> Reply:
        model = ladder.model
        await wire.ready()
        slots, pace = self._lane(model)
        async with slots:
            await pace.turn()
            if model.name in self._fatal:
                raise self._fatal[model.name]
            sizes = [ladder.at(level) for level in range(floor, max(floor, LEAST_AFFORDED_LEVEL) + 1)]
            async with self._budget.reserve([size.worst for size in sizes], model.provider.request_timeout) as hold:
                size = sizes[hold.choice]
                try:
                    done = await wire.complete(model, size.messages, size.max_tokens, response_format, on_text)
                except CallFailed as error:
                    if not error.billed:
                        hold.charge = Cost()
                    if error.code in FATAL:
                        self._fatal[model.name] = error
                    raise
                if done.input_tokens:
                    hold.charge = price(model, done.input_tokens, done.output_tokens, done.reasoning_tokens)
        finished = done.finish not in _CUT_SHORT
        if done.finish in _REFUSED:
            raise CallFailed(f"{model.name} declined to reply ({done.finish}).", code="provider_refused")
        if not without_reasoning(done.text) and (finished or on_text):
            if not finished:
                ladder.reasoning_factor *= 2
            raise CallFailed(f"{model.name} gave an empty reply.", code="empty_reply", retryable=True)
        lost = size.items < ladder.items or (not finished and floor + hold.choice > 0)
        cut: Cut | None = None if not lost else "budget" if hold.choice else "provider"
        return Reply(text=inert(done.text), shown=size.items, cut=cut, finished=finished, model=model.name)


def _prose(text: str) -> str:
    return inert(without_reasoning(text))


def _response_format(form: int, name: str, schema: dict[str, Any] | None) -> dict[str, Any] | None:
    kind = _FORMATS[form] if schema else None
    if kind == "json_schema":
        return {"type": kind, kind: {"name": name, "schema": schema, "strict": True}}
    return {"type": kind} if kind else None
