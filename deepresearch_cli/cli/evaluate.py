"""`eval`."""

import contextlib
import itertools
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from deepresearch_cli.cli import options
from deepresearch_cli.cli.streams import print_json, print_table, tell, tell_problem
from deepresearch_cli.domain.errors import NothingCitable, UsageError
from deepresearch_cli.domain.text import one_line

if TYPE_CHECKING:
    from deepresearch_cli.evaluation.scores import Scoreboard, Trial

app = typer.Typer()
_MODEL = "NAME[:MODEL]"


@app.command("eval", short_help="Compare models on a file of questions.")
def evaluate(
    ctx: typer.Context,
    file: Annotated[Path, Argument(metavar="FILE", help="Questions, with answers if known: JSONL, CSV or TSV.")],
    named: Annotated[
        list[str] | None, Option("--provider", "-p", metavar=_MODEL, help="A provider to compare. Repeatable.")
    ] = None,
    baseline: Annotated[bool, Option("--baseline", help="Also ask each model with no research.")] = False,
    judge: Annotated[str | None, Option(metavar=_MODEL, help="The model that grades. Default: exact match.")] = None,
    usd: Annotated[float | None, Option("--budget", metavar="USD", help="For the whole evaluation.")] = None,
    tokens: Annotated[int | None, Option("--token-budget", metavar="N", min=1, help="Likewise, in tokens.")] = None,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Only the first N questions.")] = None,
    jobs: Annotated[int | None, Option(metavar="N", min=1, max=32, help="Questions at once. Default: up to 4.")] = None,
    depth: Annotated[str | None, Option(metavar="NAME", help="quick, standard (default) or deep.")] = None,
    search: Annotated[list[str] | None, Option("--search", "-s", metavar="NAME", help="A search backend.")] = None,
    docs: Annotated[list[Path] | None, Option(metavar="PATH", help="Search these files. Repeatable.")] = None,
    exclude_domains: Annotated[
        list[str] | None, Option("--exclude-domain", metavar="DOMAIN", help="Never use this site. Repeatable.")
    ] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="The time allowed for each question.")] = None,
    allow_hosts: options.AllowHosts = None,
    name: Annotated[str | None, Option(metavar="TEXT", help="A new name starts afresh. Default: FILE's path.")] = None,
    sheet: Annotated[Path | None, Option("--csv", metavar="FILE", help="Write a row for each answer here.")] = None,
    folder: Annotated[
        Path | None, Option("--articles", metavar="DIR", help="Write the reports for DeepResearch Bench here.")
    ] = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    debug: options.Debug = False,
) -> None:
    """Examples:

    \b
      deepresearch eval questions.csv -p openai -p groq --baseline --budget 5
      deepresearch eval simple_qa_test_set.csv --limit 100 --depth quick --judge anthropic
      deepresearch eval query.jsonl --depth deep --articles raw_data

    Research every question with every provider, and print their accuracy, support, sources, cost and time.
    The same command again goes on where it stopped, and pays for nothing twice.
    """
    from deepresearch_cli.cli.progress import View
    from deepresearch_cli.cli.session import run_until_signal
    from deepresearch_cli.evaluation import export
    from deepresearch_cli.evaluation.entrants import choose_entrant, choose_entrants
    from deepresearch_cli.evaluation.purse import Limits
    from deepresearch_cli.evaluation.questions import read_questions
    from deepresearch_cli.evaluation.runner import Evaluation, open_bench

    if usd is not None and not 0 < usd < math.inf:
        raise UsageError(f"{usd:g} is not a valid budget: it must be more than 0.")
    settings = options.settings_from(ctx)
    questions = read_questions(file)[:limit]
    entrants = choose_entrants(settings, named or [], baseline=baseline)
    grader = choose_entrant(settings, judge) if judge else None
    _check_places(file, sheet, folder, export.file_names(entrant.label for entrant in entrants))
    warnings: list[str] = []
    done = itertools.count(1)

    def warn(message: str) -> None:
        if message not in warnings:
            warnings.append(message)
            tell_problem("Warning", message)

    def show(trial: "Trial") -> None:
        place = f"{next(done)}/{len(questions) * len(entrants)}"
        if not quiet and trial.outcome != "skipped":
            tell(f"{place} {trial.entrant}: {trial.outcome.replace('_', ' ')} · {one_line(trial.question, 70)}")

    with open_bench(name or str(file.resolve()), settings, Limits(usd=usd, tokens=tokens), grader, warn) as bench:
        evaluation = Evaluation(bench, entrants, questions)
        work: Any = evaluation.run(jobs, show)
        _, stopped_by = run_until_signal(work, View())
        board = evaluation.scoreboard(warnings, interrupted=bool(stopped_by))
    files = {sheet: export.trials_csv(board.trials)} if sheet else {}
    if folder:
        files |= {folder / file_name: data for file_name, data in export.articles(board, questions).items()}
    with contextlib.suppress(BrokenPipeError):  # the reader has seen enough
        _print(board, as_json)
    saved = stopped_by or _save(files)
    _conclude(board, quiet)
    codes = {"complete": 0, "partial": 3}
    raise typer.Exit(128 + stopped_by if stopped_by else codes.get(board.status, 1) if saved else 1)


def _check_places(file: Path, sheet: Path | None, folder: Path | None, names: list[str]) -> None:
    targets = [*([sheet] if sheet else []), *(folder / name for name in names if folder)]
    for target in targets:
        if not target.parent.is_dir():
            raise UsageError(f"The folder {target.parent} does not exist.", hint="Create it first.")
        if (target.exists() and not target.is_file()) or not os.access(target.resolve().parent, os.W_OK):
            raise UsageError(f"{target} cannot be written as a file.")
        if target.exists() and target.samefile(file):
            raise UsageError(f"Writing {target} would replace the questions.", hint="Name another place.")


def _print(board: "Scoreboard", as_json: bool) -> None:
    from deepresearch_cli.evaluation import table

    if as_json:
        print_json(board.model_dump(mode="json"))
    else:
        print_table(table.HEADER, map(table.row, board.scores))
        print("", *map(one_line, table.notes(board)), sep="\n", flush=True)


def _save(files: dict[Path, bytes]) -> bool:
    from deepresearch_cli.settings.paths import replace_file

    for path, data in files.items():
        try:
            replace_file(path, data)
        except OSError as error:
            tell_problem("Error", f"Cannot write {path}: {error.strerror}.", "Running again writes it, at no cost.")
            return False
    return True


def _conclude(board: "Scoreboard", quiet: bool) -> None:
    from deepresearch_cli.cli.progress import spending

    if left := [trial for trial in board.trials if not trial.finished]:
        message = f"{len(left)} of {len(board.trials)} answers are missing or partial."
        final = all(trial.error and trial.error.code == NothingCitable.code for trial in left)
        hint = "" if final else "Run the same command to go on; nothing is paid for twice."
        tell_problem(board.status.capitalize(), message, hint)
    if not quiet:
        tell(f"Spent on {one_line(board.name)} so far, with grading: {spending(board.usage)}")
