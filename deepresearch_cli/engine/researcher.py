"""One researcher: rounds of search, read, rank, and one call that keeps passages and says where to look next."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import TypeVar

from deepresearch_cli import tracing
from deepresearch_cli.domain.documents import Document, Excerpt, Link
from deepresearch_cli.domain.errors import CapReached, DeepResearchError, ProviderError, SearchError
from deepresearch_cli.domain.events import ResearcherFinished, ResearcherStarted, RoundFinished, RoundStarted
from deepresearch_cli.domain.search import SearchResult
from deepresearch_cli.domain.text import one_line
from deepresearch_cli.domain.urls import identity, is_web
from deepresearch_cli.engine.decisions import Plan, Reading, Task
from deepresearch_cli.engine.gather import Miss
from deepresearch_cli.engine.prompting import prompt
from deepresearch_cli.engine.run import Run
from deepresearch_cli.engine.scout import Scouting
from deepresearch_cli.engine.tasks import together
from deepresearch_cli.evidence.passages import split
from deepresearch_cli.evidence.ranking import Scored, standouts, take
from deepresearch_cli.llm.failures import FATAL
from deepresearch_cli.llm.models import BAD_REPLY, Models
from deepresearch_cli.search.searcher import query_key

T = TypeVar("T")
ESSENTIAL, USEFUL = 1.0, 0.5
"""The relevance of a passage that the model kept, on the scale of the `min_relevance` setting."""
_LINKS_OFFERED = 8
_LINKS_FOLLOWED = 3
_KEPT_WITHOUT_A_MODEL = 8
_NO_ID = re.compile(r"\W*+(none|null|n/?a)?\W*", re.IGNORECASE)


@dataclass
class Findings:
    """Filled in as the researcher goes, so that one who is stopped leaves what it had."""

    number: int
    task: Task
    kept: dict[Excerpt, float] = field(default_factory=dict)
    unjudged: list[Excerpt] = field(default_factory=list)
    """The best passages of a round that no model has judged."""
    standouts: list[Excerpt] = field(default_factory=list)
    documents: dict[str, Document] = field(default_factory=dict)
    excerpts: dict[str, list[Excerpt]] = field(default_factory=dict)
    """Of each document, by its address."""
    misses: dict[str, Miss] = field(default_factory=dict)
    queries: list[str] = field(default_factory=list)
    notes: str = ""
    missing: str = ""
    error: DeepResearchError | None = None
    finished: bool = False


class Researcher:
    def __init__(self, run: Run, plan: Plan, scouting: Scouting, findings: Findings) -> None:
        self._run = run
        self._plan = plan
        self._scouting = scouting
        self._found = findings
        self._specialist = run.specialists.get(findings.task.specialist.strip().lower())
        self._shown: set[str] = set()
        self._tried: set[str] = set()
        self._hops = 0
        """How many of its rounds have followed links, which bounds how far from a search any page lies."""

    async def research(self, models: Models) -> None:
        found, specialist = self._found, self._specialist
        name = specialist.name if specialist else None
        self._run.events.emit(ResearcherStarted(researcher=found.number, question=found.task.question, specialist=name))
        try:
            with tracing.span(f"researcher {found.number}", {"deepresearch.question": found.task.question}):
                await self._rounds(models.with_team(specialist.team) if specialist else models)
        except (ProviderError, SearchError, CapReached) as error:
            found.error = error
            if error.code in FATAL:
                raise
        found.finished = True
        problem = found.error.message if found.error else None
        self._run.events.emit(ResearcherFinished(researcher=found.number, kept=len(found.kept), error=problem))

    async def read_round(self, number: int, queries: list[str], links: Sequence[Link] = ()) -> list[Scored]:
        """Search, read and rank. Returns the passages not yet shown, or none if no new page was found."""
        run, found = self._run, self._found
        run.events.emit(RoundStarted(researcher=found.number, round=number, queries=queries))
        found.queries += queries
        lists = [[SearchResult(url=link.url) for link in links], *await together(map(self._search, queries))]
        if number == 1:
            lists.append(self._scouting.results)
        results = []
        for result in filter(None, chain.from_iterable(zip_longest(*lists))):
            if identity(result.url) not in self._tried or result.document:
                self._tried.add(identity(result.url))
                results.append(result)
        documents, misses = await run.gatherer.documents(f"researcher/{found.number}/round/{number}/read", results)
        found.misses |= misses
        documents = [document for document in documents if run.gatherer.is_wanted(document.url, document)]
        if number == 1:
            documents = [*self._scouting.named, *documents]
        # A very large file comes as the parts that bear on the query, so it can be new a second time.
        new = [page for page in documents if page.url not in found.documents or page.kind == "file"]
        return await self.rank(new, queries) if new or number == 1 else []

    async def rank(self, new: list[Document], queries: list[str]) -> list[Scored]:
        """Take in more documents, and rank every passage not yet shown."""
        for document, excerpts in zip(new, await asyncio.to_thread(lambda: list(map(split, new))), strict=True):
            self._found.documents[document.url], self._found.excerpts[document.url] = document, excerpts
        return await asyncio.to_thread(self._rank, queries)

    def keep_best(self, ranked: list[Scored]) -> None:
        """What rank alone would keep, in case no model gets to judge."""
        relevant = [item.excerpt for item in ranked if item.relevance >= self._run.settings.min_relevance]
        self._found.unjudged = relevant[:_KEPT_WITHOUT_A_MODEL]

    async def _rounds(self, models: Models) -> None:
        run, found = self._run, self._found
        has_material = self._scouting.named or any(earlier.excerpts for earlier in run.record.background)
        queries = self._unasked(found.task.queries or ([] if has_material else [found.task.question]))
        links: list[Link] = []
        for number in range(1, run.effort.rounds + 1):
            ranked = await self.read_round(number, queries, links)
            if not ranked:
                break
            reading, offered = await self._judge(models, number, ranked)
            run.events.emit(
                RoundFinished(researcher=found.number, round=number, pages=len(found.documents), kept=len(found.kept))
            )
            queries = self._unasked(reading.queries)
            links = _picked(reading.links, offered)[:_LINKS_FOLLOWED]
            self._hops += bool(links)
            if not queries and not links:
                break

    async def _search(self, query: str) -> list[SearchResult]:
        backends = self._specialist.backends if self._specialist else None
        try:
            results = await self._run.gatherer.search(query, self._run.effort.results, backends)
        except (SearchError, CapReached) as error:
            self._found.error = error
            return []
        self._run.gatherer.prefetch(results)
        return results

    def _unasked(self, queries: Sequence[str]) -> list[str]:
        asked = {query_key(query) for query in self._found.queries} | {""}
        fresh = {query_key(query): one_line(query) for query in queries if query_key(query) not in asked}
        return list(fresh.values())[: self._run.effort.queries]

    def _rank(self, queries: list[str]) -> list[Scored]:
        run, found = self._run, self._found
        pool = [e for page in run.copies.originals(list(found.documents.values())) for e in found.excerpts[page.url]]
        pool += [e for earlier in run.record.background for e in earlier.excerpts if run.gatherer.is_wanted(e.url, e)]
        asked = list(dict.fromkeys([found.task.question, *queries]))
        ranked = run.ranker.rank(asked, [excerpt for excerpt in pool if excerpt.text not in self._shown])
        # A page that the question names is evidence even if it shares no word with "summarise this".
        named = {document.url for document in self._scouting.named}
        for item in ranked:
            item.relevance = max(item.relevance, USEFUL * (item.excerpt.url in named))
        return ranked

    async def _judge(self, models: Models, number: int, ranked: list[Scored]) -> tuple[Reading, list[Link]]:
        run, found = self._run, self._found
        self.keep_best(ranked)
        ranked = sorted(ranked, key=lambda item: not item.relevance)
        passages = [item.excerpt for item in take(ranked, run.effort.round_chars)]
        last = number == run.effort.rounds
        offered = (
            [] if last or self._hops >= run.settings.link_depth else await asyncio.to_thread(self._links, passages)
        )
        asked = prompt(
            "research",
            passages,
            today=run.record.today,
            question=run.question,
            plan=self._plan,
            task=found.task,
            specialist=self._specialist,
            notes=found.notes,
            searched=list(found.queries),
            links=offered,
            last=last,
            effort=run.effort,
            language=run.settings.language or self._plan.language,
        )
        try:
            answer = await models.decide(
                f"researcher/{found.number}/round/{number}/keep", "worker", asked, Reading, output_tokens=700
            )
        except ProviderError as error:
            if error.code != BAD_REPLY:
                raise
            self._keep_by_rank(error.message)
            return Reading(essential=[]), []
        reading, shown = answer.value, passages[: answer.shown]
        if answer.cut == "budget":
            found.error = CapReached("The budget left room to read only some of the passages.")
        for ids, relevance in ((reading.essential, ESSENTIAL), (reading.useful, USEFUL)):
            for excerpt in _picked(ids, shown) if relevance >= run.settings.min_relevance else ():
                found.kept.setdefault(excerpt, relevance)
        chosen = [id for id in [*reading.essential, *reading.useful] if not _NO_ID.fullmatch(id)]
        if chosen and not _picked(chosen, shown):  # which is not the same as finding nothing relevant
            self._keep_by_rank("The model chose passages by ids that it was not given.")
        if number == found.number == 1:
            # A weak planner may have set every researcher a task that misses the point.
            pool = [item.excerpt for item in ranked]
            as_asked = await asyncio.to_thread(run.ranker.rank, [self._scouting.query], pool)
            found.standouts += [item.excerpt for item in standouts(as_asked)]
        found.standouts += [item.excerpt for item in standouts(ranked)]
        found.unjudged = []
        found.notes, found.missing = one_line(reading.notes, 2000) or found.notes, one_line(reading.missing, 300)
        self._shown.update(excerpt.text for excerpt in shown)
        return reading, offered

    def _keep_by_rank(self, reason: str) -> None:
        self._run.events.warn(f"{reason} Keeping the best-ranked passages instead.")
        self._found.kept |= dict.fromkeys(self._found.unjudged, USEFUL)
        self._found.unjudged = []

    def _links(self, passages: list[Excerpt]) -> list[Link]:
        """The unread links most worth offering: those that stand in the passages shown, then those that match."""
        run, found = self._run, self._found
        unread: dict[str, Link] = {}
        for url in dict.fromkeys(excerpt.url for excerpt in passages if excerpt.url in found.documents):
            for link in found.documents[url].links:
                if link.text and is_web(link.url) and run.gatherer.is_wanted(link.url):
                    unread.setdefault(identity(link.url), link)
        tried = self._tried | set(map(identity, found.documents))
        links = [link for key, link in unread.items() if key not in tried]
        shown = " ".join(excerpt.text for excerpt in passages)
        ranked = run.ranker.rank_texts(found.task.question, [link.text for link in links])
        in_view = [links[index] for index, _ in ranked if len(links[index].text) > 3 and links[index].text in shown]
        matching = [links[index] for index, relevance in ranked if relevance and links[index] not in in_view]
        return [*in_view, *matching][:_LINKS_OFFERED]


def _picked(ids: Sequence[str], options: Sequence[T]) -> list[T]:
    """The options that ids such as `P3`, `[P3]` or `3` name, counting from one."""
    numbers = dict.fromkeys(int(number) for text in ids for number in re.findall(r"\d{1,6}", text))
    return [options[number - 1] for number in numbers if 1 <= number <= len(options)]
