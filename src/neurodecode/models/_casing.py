"""The letter case of words that were logged as the screen showed them."""

import string
from collections.abc import Callable

_CLEAR_MAJORITY = 2  # words that are better known in lower case, for each that is not


def in_usual_case(words: list[str], tokens: Callable[[str], list[int]]) -> list[str]:
    """Respell a list that is all in capitals, or all capitalised, as a tokenizer best knows it.

    The words decide together, since few of them can tell alone: "Bill" among names is a name.
    """
    cased = [word for word in words if word.lower() != word.upper()]
    if not cased or any(word[0].islower() or word.islower() for word in cased):
        return words

    def rarity(word: str) -> tuple[int, int]:
        """Rank by the number of tokens. Of whole words, a vocabulary lists the common first."""
        ids = tokens(word)
        return len(ids), ids[0] if len(ids) == 1 else 0

    in_capitals = all(map(str.isupper, cased))
    lower = [word.lower() for word in words]
    capitalised = list(map(string.capwords, words)) if in_capitals else words
    pairs = list(zip(map(rarity, lower), map(rarity, capitalised), strict=True))
    for_lower = sum(one < other for one, other in pairs)
    against = sum(one > other for one, other in pairs)
    is_lower = for_lower > _CLEAR_MAJORITY * against
    choices = [lower, capitalised, words] if is_lower else [capitalised, words]
    # A name or an acronym keeps its capitals if only they make it a whole word.
    return [
        next((form for form in forms if len(tokens(form)) == 1), forms[0])
        for forms in zip(*choices, strict=True)
    ]
