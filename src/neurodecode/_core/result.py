"""What all results share."""

from dataclasses import dataclass, field
from typing import Any

from neurodecode._core.saved import Saved


@dataclass(frozen=True, eq=False, repr=False)
class Result(Saved):
    """The frozen outcome of an analysis. `settings` holds the arguments that shaped it."""

    settings: dict[str, Any] = field(default_factory=dict, kw_only=True)

    def _headlines(self) -> list[str]:
        """Return what is worth a glance, in a few phrases."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {', '.join(self._headlines())}>"


def left_out(**counts: int) -> list[str]:
    """Return a phrase for each kind of thing of which some were left out."""
    return [f"{count} {kind} left out" for kind, count in counts.items() if count]
