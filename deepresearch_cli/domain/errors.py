"""The error tree. Each error says what failed (`message`) and what to do (`hint`)."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deepresearch_cli.domain.result import Result


class DeepResearchError(Exception):
    code = "failed"
    exit_code = 1
    result: "Result | None" = None
    """The stored run, when the error ended one."""

    def __init__(
        self,
        message: str,
        *,
        hint: str = "",
        code: str | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code or self.code
        self.retryable = retryable
        self.retry_after = retry_after


class UsageError(DeepResearchError):
    """Wrong usage or configuration, found before anything is spent."""

    code = "usage"
    exit_code = 2


class ProviderError(DeepResearchError):
    """The model's provider refused, could not be reached, or gave no usable reply."""

    code = "provider_unavailable"


class NothingCitable(ProviderError):
    """The writer's reply is journalled, so only another model can do better."""

    code = "nothing_citable"


class SearchError(DeepResearchError):
    """A search did not happen. Never raised for a search that worked and found nothing."""

    code = "search_unavailable"


class Unreadable(DeepResearchError):
    """A page or file gave no text. `retryable` tells one that is down for now from one that is gone or unusable."""

    code = "unreadable"


class CapReached(DeepResearchError):
    """A step would pass the cap on money, tokens or time."""

    code = "budget_exhausted"


class NoEvidence(DeepResearchError):
    code = "no_evidence"
    exit_code = 4


class StoreError(DeepResearchError):
    code = "store_unavailable"


def unknown_name(what: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a misspelt name, with the nearest valid one."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return UsageError(f"Unknown {what} '{name}'.", hint=hint)


def missing_extra(feature: str, extra: str) -> UsageError:
    return UsageError(
        f"{feature} needs the '{extra}' extra.",
        hint=f'In a checkout of the project, run: pip install ".[{extra}]"',
        code="missing_extra",
    )
