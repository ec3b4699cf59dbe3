"""The writer: one call when the evidence fits, else a call for each section and the opening answer after them."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field

from deepresearch_cli.domain.base import Data
from deepresearch_cli.domain.documents import Excerpt
from deepresearch_cli.domain.errors import CapReached, DeepResearchError, ProviderError
from deepresearch_cli.domain.events import Writing
from deepresearch_cli.domain.text import one_line
from deepresearch_cli.engine.check import check_by_code, check_section
from deepresearch_cli.engine.decisions import Section
from deepresearch_cli.engine.prompting import prompt
from deepresearch_cli.engine.run import Run
from deepresearch_cli.engine.selection import Evidence
from deepresearch_cli.engine.supervisor import Dossier
from deepresearch_cli.engine.tasks import together
from deepresearch_cli.evidence.draft import Draft
from deepresearch_cli.evidence.text import sentence_spans
from deepresearch_cli.llm.budget import Cost
from deepresearch_cli.llm.models import Models
from deepresearch_cli.llm.prompt import Prompt
from deepresearch_cli.llm.sizing import BILLING_MARGIN, REASONING_ROOM, Ladder, output_limit, price

_TOKENS_A_WORD = 2.5
"""With citations, tables and languages other than English."""
_OPENING_WORDS = (120, 300)
_CONTINUATIONS = 2
_PROGRESS_CHARS = 400
_HEADING = re.compile(r"^(?:#{1,2} |(```))", re.MULTILINE)


class _Layout(Data):
    by_section: bool


@dataclass
class _Part:
    """What one call of the writer is to produce."""

    place: str
    words: tuple[int, int]
    ids: list[str] = field(default_factory=list)
    section: Section | None = None
    text: str = ""
    done: bool = False

    @property
    def tokens(self) -> int:
        return int(self.words[1] * _TOKENS_A_WORD)

    def markdown(self) -> str:
        """Up to its last whole sentence, unless it is done."""
        text = self.text if self.done else _whole_sentences(self.text)
        if not self.section or not text:
            return text
        body = "\n\n".join(re.sub(r"\A#{1,2} ", "### ", piece) for piece in _split(re.sub(r"\A#+ .*", "", text)))
        return f"## {one_line(self.section.heading, 120)}\n\n{body.strip()}"


def writing_cost(run: Run, models: Models) -> Cost:
    """The worst case of writing, to be held back from research."""
    effort, lead = run.effort, models.team.lead
    calls = 8 if effort.by_section else 1
    prompt_tokens = min(effort.evidence_chars / 3 + 2000, lead.window) * BILLING_MARGIN
    output = output_limit(lead, effort.words[1] * _TOKENS_A_WORD / calls, REASONING_ROOM["lead"])
    return price(lead, int(prompt_tokens * calls), output * calls)


class Writer:
    """Keeps what has been written and checked so far, so that a deadline loses none of it."""

    def __init__(self, run: Run, models: Models, dossier: Dossier, evidence: Evidence, *, inherit: bool) -> None:
        self.losses: list[tuple[str, DeepResearchError]] = []
        """What is missing from the report, and why."""
        self.inherited = False
        """Whether another model wrote some of it, before the run was resumed."""
        self._inherit = inherit
        self._run = run
        self._models = models
        self._dossier = dossier
        self._evidence = evidence
        self._outline = dossier.outline
        self._parts: list[_Part] = []
        self._checks: dict[str, asyncio.Task[Draft]] = {}
        self._announced = 0

    @property
    def finished(self) -> bool:
        return bool(self._parts) and all(part.done for part in self._parts)

    async def write(self) -> None:
        with self._run.step("write"):
            await self._write_parts()
        with self._run.step("check"):
            await asyncio.gather(*self._start_checks(self._texts()))

    async def _write_parts(self) -> None:
        run = self._run
        whole = _Part("write", run.effort.words, self._evidence.within(run.effort.evidence_chars))

        async def lay_out() -> _Layout:
            return _Layout(by_section=await asyncio.to_thread(self._needs_sections, whole))

        # A report begun by section stays so; one call is chosen afresh when the caps change.
        inputs = [self._prompt(whole).whole(), astuple(run.budget.caps)]
        earlier = run.journal.get("write/layout", inputs[0], _Layout)
        layout = earlier or await run.journal.step("write/layout", inputs, _Layout, lay_out)
        if layout.by_section:
            run.journal.put("write/layout", inputs[0], layout)
            opening, sections = _Part("write/opening", _OPENING_WORDS), self._sections()
            self._parts = [opening, *sections]
            await together(map(self._write_part, sections))
            written = [text for part in sections if (text := part.markdown())]
            # Started before the checks, so that they cannot spend what it needs.
            opened = [run.tasks.start(self._write_part(opening, written))] if written else []
            await asyncio.gather(*opened, *self._start_checks(written))
        else:
            self._parts = [whole]
            await self._write_part(whole, on_text=lambda text: self._start_checks(_split(text)[:-1]))

    def drafts(self) -> list[Draft]:
        """A section whose check did not finish has the verdicts of code alone."""
        checked = {text: task.result() for text, task in self._checks.items() if task.done() and not task.cancelled()}
        return [
            checked.get(text) or check_by_code(self._models, text, self._evidence.passages) for text in self._texts()
        ]

    def _texts(self) -> list[str]:
        return [text for part in self._parts for text in _split(part.markdown()) if text]

    def _needs_sections(self, whole: _Part) -> bool:
        lead, kept = self._models.team.lead, self._evidence.kept.intersection(whole.ids)
        if not self._run.effort.by_section and Ladder(lead, self._prompt(whole), whole.tokens).items >= len(kept):
            return False
        sections = self._sections()
        worst = [Ladder(lead, self._prompt(part), part.tokens).at(2).worst for part in sections]
        return len(sections) > 1 and self._run.budget.affords(sum(worst, worst[0]))

    def _sections(self) -> list[_Part]:
        """Each passage goes to the section that it bears on most, among those that draw on its researcher."""
        run, evidence, dossier = self._run, self._evidence, self._dossier
        outline = list(dossier.outline)
        covered = {number for section in outline for number in section.researchers}
        outline += [
            Section(heading=found.task.question, researchers=[found.number])
            for found in dossier.findings
            if found.number not in covered and (not outline or found.number > dossier.reviewed)
        ]
        ids = list(evidence.passages)
        texts = [f"{excerpt.heading} {excerpt.text}" for excerpt in evidence.passages.values()]
        fits = [dict(run.ranker.rank_texts(f"{section.heading} {section.covers}", texts)) for section in outline]
        homes = [
            max(range(len(outline)), key=lambda s: (bool(evidence.finders[id] & {*outline[s].researchers}), fits[s][i]))
            for i, id in enumerate(ids)
        ]
        parts = []
        for index, section in enumerate(outline):
            own = [id for id, home in zip(ids, homes, strict=True) if home == index]
            shared = [id for id in ids if id not in own and evidence.finders[id] & {*section.researchers}]
            wanted = sorted([*own, *shared], key=lambda id: id not in evidence.kept)
            if chosen := evidence.within(run.effort.evidence_chars, wanted):
                parts.append(_Part(f"write/section/{index + 1}", (0, 0), chosen, section))
        for part in parts:
            part.words = (run.effort.words[0] // len(parts), run.effort.words[1] // len(parts))
        self._outline = [part.section for part in parts if part.section]
        return parts

    def _prompt(self, part: _Part, sections: Sequence[str] = (), so_far: str = "") -> Prompt:
        run = self._run
        return prompt(
            "write",
            [(id, self._evidence.passages[id]) for id in part.ids],
            in_reading_order=_in_reading_order,
            today=run.record.today,
            question=run.question,
            plan=self._dossier.plan,
            background=run.record.background,
            language=run.settings.language or self._dossier.plan.language,
            outline=self._outline if part.section else self._dossier.outline,
            section=part.section,
            sections=sections,
            words=part.words,
            so_far=so_far,
        )

    async def _write_part(
        self, part: _Part, sections: Sequence[str] = (), on_text: Callable[[str], object] | None = None
    ) -> None:
        name, so_far = part.section.heading if part.section else self._dossier.plan.title, ""

        def arrived(text: str) -> None:
            part.text = f"{so_far}\n{text}" if so_far.endswith(("|", "\n")) else f"{so_far}\n\n{text}".lstrip()
            if abs((length := sum(len(other.text) for other in self._parts)) - self._announced) >= _PROGRESS_CHARS:
                self._announced = length
                self._run.events.emit(Writing(characters=length))
            if on_text:
                on_text(part.text)

        try:
            for number in range(_CONTINUATIONS + 1):
                asked = self._prompt(part, sections, so_far)
                answer = await self._models.write(
                    f"{part.place}/{number}", asked, output_tokens=part.tokens, on_text=arrived, inherit=self._inherit
                )
                self.inherited |= answer.inherited
                arrived(answer.value)
                if lost := self._evidence.kept.intersection(part.ids[answer.shown :]):
                    self._note_lost(name, len(lost), answer.cut)
                if answer.finished:
                    part.done = True
                    return
                so_far = _whole_sentences(part.text)
            raise ProviderError("The writer kept running into its output limit.", code="reply_cut_short")
        except (ProviderError, CapReached) as error:
            part.text = so_far
            self.losses.append((name, error))

    def _note_lost(self, name: str, count: int, cut: str | None) -> None:
        left_out = f"{count} of the kept passages were left out"
        if cut == "budget":
            self.losses.append((name, CapReached(f"{left_out} to stay within the budget.", hint="Raise the budget.")))
        elif cut:
            self.losses.append((name, ProviderError(f"{left_out}: the provider refused more.", code="prompt_too_long")))
        else:
            self._run.events.warn("The model's window took only the most relevant of the kept passages.")

    def _start_checks(self, texts: Sequence[str]) -> list[asyncio.Task[Draft]]:
        for text in texts:
            if text and text not in self._checks:
                check = check_section(self._models, "check", text, self._evidence.passages)
                self._checks[text] = self._run.tasks.start(check)
        return [self._checks[text] for text in texts if text]


def _split(markdown: str) -> list[str]:
    """At each main heading outside a code block."""
    starts, fenced = [0], False
    for match in _HEADING.finditer(markdown):
        fenced ^= bool(match[1])
        if not match[1] and not fenced:
            starts.append(match.start())
    return [markdown[start:end].strip() for start, end in zip(starts, [*starts[1:], None], strict=True)]


def _whole_sentences(text: str) -> str:
    spans = sentence_spans(text)
    return text[: spans[-1][0]].rstrip() if spans else ""


def _in_reading_order(passages: Sequence[tuple[str, Excerpt]]) -> list[tuple[str, Excerpt]]:
    """Source by source, each in its own order, so that neighbours stand together."""
    sources = {url: rank for rank, url in enumerate(dict.fromkeys(excerpt.url for _, excerpt in passages))}
    return sorted(passages, key=lambda pair: (sources[pair[1].url], pair[1].position))
