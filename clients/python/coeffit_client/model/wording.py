"""Phrases that many error messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

from coeffit_client.model.tree import NORMAL, Symbol

# A longer list hides the rest of its message.
MOST_LISTED = 20


def listed(items: Iterable[object]) -> str:
    texts = [str(item) for item in items]
    rest = len(texts) - MOST_LISTED
    return ", ".join(texts[:MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or else all of them."""
    names = list(known)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean `{by_lower_case[nearest[0]]}`?"
    return f"Known here: {listed(names)}." if names else "There are none."


def symbol_text(symbol: Symbol, time: str = "t") -> str:
    """`u''` for derivatives in time alone, and otherwise `u_tx`."""
    if set(symbol.by) <= {time}:
        return symbol.name + "'" * len(symbol.by)
    return f"{symbol.name}_{''.join(symbol.by).replace(NORMAL, 'n')}"
