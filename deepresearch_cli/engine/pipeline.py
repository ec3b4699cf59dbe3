"""A run from question to report: scout, plan, research, review, write, check."""

import asyncio
import contextlib
from dataclasses import dataclass, field, replace

from deepresearch_cli.domain.errors import CapReached, DeepResearchError, NoEvidence, NothingCitable, ProviderError
from deepresearch_cli.domain.events import Planned
from deepresearch_cli.domain.result import Gap, Report
from deepresearch_cli.engine.digest import make_digest, research_without_model
from deepresearch_cli.engine.gaps import Loss, list_gaps, research_losses
from deepresearch_cli.engine.plan import make_plan, plain_plan
from deepresearch_cli.engine.researcher import Researcher
from deepresearch_cli.engine.run import Run
from deepresearch_cli.engine.scout import scout, scouting_for
from deepresearch_cli.engine.selection import Evidence, select
from deepresearch_cli.engine.supervisor import Dossier, supervise
from deepresearch_cli.engine.write import Writer, writing_cost
from deepresearch_cli.evidence.compose import compose_report
from deepresearch_cli.evidence.draft import Draft, read_draft
from deepresearch_cli.evidence.labels import labels_for, language_code
from deepresearch_cli.llm.budget import Cost
from deepresearch_cli.llm.choice import NONE
from deepresearch_cli.llm.models import Models

_SALVAGE_SECONDS = 0.5


@dataclass
class Outcome:
    """A report and an error together make a partial run."""

    report: Report | None = None
    gaps: list[Gap] = field(default_factory=list)
    error: DeepResearchError | None = None


async def answer_question(run: Run) -> Outcome:
    dossier = await _research(run)
    asked = [dossier.scouting.query, *(query for found in dossier.findings for query in found.queries)]
    run.record.inputs["queries"] = list(dict.fromkeys(filter(None, asked)))
    losses = research_losses(dossier)
    evidence = await asyncio.to_thread(select, run, dossier.findings)
    if not evidence.passages:
        gaps = list_gaps(dossier, losses)
        return Outcome(gaps=gaps, error=losses[0][1] if losses else _no_evidence(run, gaps))
    drafts = await _write(run, run.models, dossier, evidence, losses) if run.models else []
    if not run.models and run.settings.provider != NONE:
        losses.append((dossier.plan.title, no_provider()))
    gaps, partial = list_gaps(dossier, losses), bool(losses)
    language = language_code(run.settings.language or dossier.plan.language, run.question)
    if drafts:
        report = compose_report(
            [drafts[0], _assumed(dossier.plan.assumption, language), *drafts[1:]],
            evidence.passages,
            title=dossier.plan.title,
            gaps=gaps,
            language=language,
            strict=run.settings.strict,
            partial=partial,
        )
    else:
        report = make_digest(run, dossier, evidence, gaps=gaps, language=language, partial=partial)
    return Outcome(report, gaps, losses[-1][1] if losses else None)


def no_provider() -> DeepResearchError:
    return DeepResearchError(
        "No model is set up, so no answer was written.",
        hint="Add a key with 'deepresearch config set-key PROVIDER' (see 'deepresearch providers'), "
        "or ask for quotations alone with -p none.",
        code="no_provider",
    )


def out_of_time(run: Run) -> CapReached:
    return CapReached(
        f"The time limit of {run.settings.timeout:g} s was reached.", hint="Raise --timeout.", code="timeout"
    )


async def _research(run: Run) -> Dossier:
    scouting = scouting_for(run.question)
    dossier = Dossier(scouting, plain_plan(run, scouting))
    try:
        async with run.deadline(keep=run.effort.write_seconds if run.models else 0):
            with run.step("scout"):
                await scout(run, scouting)
            if run.models is None:
                await research_without_model(run, dossier)
                return dossier
            run.budget.held_back = writing_cost(run, run.models)
            with run.step("plan"):
                plan = dossier.plan = await make_plan(run, run.models, scouting)
            questions = [task.question for task in plan.tasks]
            run.events.emit(Planned(title=plan.title, brief=plan.brief, questions=questions))
            await supervise(run, run.models, dossier)
    except TimeoutError:
        dossier.stopped_by = out_of_time(run)
        if not any(found.kept or found.unjudged for found in dossier.findings):
            await _salvage(run, dossier)
    except ProviderError as error:
        dossier.stopped_by = error
    run.budget.held_back = Cost()
    if not any(found.kept for found in dossier.findings):
        # When the provider let every researcher down, the run has failed; rank alone must not pass for research.
        for found in dossier.findings:
            if isinstance(found.error or dossier.stopped_by, ProviderError):
                found.unjudged = []
    return dossier


async def _salvage(run: Run, dossier: Dossier) -> None:
    """Time ran out before any round was ranked: use the pages that have arrived."""
    if not run.gatherer.read:
        # With nothing to write from, the time held back for writing is better spent waiting.
        with contextlib.suppress(TimeoutError):  # the run ends as out of time either way
            async with run.deadline(keep=_SALVAGE_SECONDS):
                await run.gatherer.documents("salvage/read", dossier.scouting.results)
    dossier.findings.clear()
    (found,) = dossier.assign(plain_plan(run, dossier.scouting).tasks)
    files = [result.document for result in dossier.scouting.results if result.document]
    pages = [page for page in [*files, *run.gatherer.read.values()] if run.gatherer.is_wanted(page.url, page)]
    researcher = Researcher(run, dossier.plan, dossier.scouting, found)
    researcher.keep_best(await researcher.rank(pages, []))


async def _write(
    run: Run, models: Models, dossier: Dossier, evidence: Evidence, losses: list[Loss], *, inherit: bool = True
) -> list[Draft]:
    """The checked sections, or none if nothing that can be cited was written."""
    writer = Writer(run, models, dossier, evidence, inherit=inherit)
    try:
        async with run.deadline():
            await writer.write()
    except TimeoutError:
        if writer.finished:
            run.events.warn("Time ran out during the check, so some sentences are unchecked.")
        else:
            writer.losses.append((dossier.plan.title, out_of_time(run)))
    drafts = writer.drafts()
    citable = any(draft.citable for draft in drafts)
    if writer.inherited and not citable:
        return await _write(run, models, dossier, evidence, losses, inherit=False)
    losses += writer.losses
    if citable:
        return drafts
    if not writer.losses:
        problem = NothingCitable("The model wrote nothing that its sources support.", hint="Try a stronger --model.")
        losses.append((dossier.plan.title, problem))
    return []


def _assumed(text: str, language: str) -> Draft:
    """Cleaned like any other words, and labelled: a weak planner may state a fact here, which no passage backs."""
    draft = read_draft(text and labels_for(language)["assumed"].format(text=text), {})
    return draft.with_sentences(replace(sentence, verdict=None) for sentence in draft.sentences)


def _no_evidence(run: Run, gaps: list[Gap]) -> NoEvidence:
    unread = "; ".join(gap.text for gap in gaps if gap.kind == "unreachable")
    return NoEvidence(
        "The searches worked, but found nothing that bears on the question."
        + (f" Some pages could not be read ({unread})." if unread else ""),
        hint="Try the words that your files use. Files that were skipped are named in the warnings."
        if run.settings.docs
        else "Try other words, fewer filters or another --search backend.",
    )
