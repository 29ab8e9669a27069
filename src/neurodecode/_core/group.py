"""One participant or several, with their names."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from neurodecode._core.selection import without_bad_channels
from neurodecode._core.trials import Trials

Group: TypeAlias = Trials | Sequence[Trials] | Mapping[Any, Trials]


class Participant(NamedTuple):
    """Someone's data, with their `name` in results and their `title` in messages."""

    name: Any
    title: str
    data: Any


def participants_of(given: Any) -> list[Participant]:
    """Name the members of a dict by its keys, and those of a list 1, 2, 3 and so on."""
    if isinstance(given, str) or not isinstance(given, Mapping | Sequence):
        return [Participant(1, "the brain", given)]
    if not given:
        raise TypeError("Pass a list or dict of participants that is not empty.")
    named = given.items() if isinstance(given, Mapping) else enumerate(given, 1)
    return [Participant(name, f"participant {name}", data) for name, data in named]


def trials_of_each(given: Any) -> list[Participant]:
    """Return `participants_of` some trials, each without their bad channels."""
    group = participants_of(given)
    for _, title, trials in group:
        if not isinstance(trials, Trials):
            raise TypeError(
                f"Pass nd.Trials(data, labels), or a list or dict of them; {title} is a "
                f"{type(trials).__name__}."
            )
    return [p._replace(data=without_bad_channels(p.data)) for p in group]


@contextlib.contextmanager
def naming(participant: Participant, group: Sequence[Participant]) -> Iterator[None]:
    """Say whose data an error is about, if there are several participants."""
    try:
        yield
    except ValueError as error:
        if len(group) == 1 or participant.title in str(error):
            raise
        raise ValueError(f"For {participant.title}: {error}") from error
