"""The keywords that limit a value, and whether one form's limit is tighter than another's."""

import math
from fractions import Fraction

from needlepath_contract._spec import walk
from needlepath_contract._spec.forms import Form

KEYWORDS = (
    *walk.LOWER_BOUNDS,
    *walk.UPPER_BOUNDS,
    "multipleOf",
    "uniqueItems",
    "pattern",
    "format",
)

# These take every value that another format of their type takes.
_WIDEST_FORMATS = ("int64", "double", "password")


def may_refuse(keyword: str, receiver: Form, sender: Form) -> bool:
    """Whether the receiver's `keyword` can refuse a value that the sender's form allows."""
    if keyword not in receiver.keywords:
        return False
    limit = receiver.keywords[keyword]
    if keyword in ("minimum", "exclusiveMinimum"):
        return _floor(receiver) > _floor(sender)
    if keyword in ("maximum", "exclusiveMaximum"):
        return _ceiling(receiver) > _ceiling(sender)
    if keyword in walk.LOWER_BOUNDS:
        return bool(limit > sender.keywords.get(keyword, 0))
    if keyword in walk.UPPER_BOUNDS:
        return bool(limit < sender.keywords.get(keyword, math.inf))
    if keyword == "multipleOf" and keyword in sender.keywords:
        return Fraction(str(sender.keywords[keyword])) % Fraction(str(limit)) != 0
    if keyword == "uniqueItems":
        return bool(limit)
    if keyword == "format":
        return limit not in _WIDEST_FORMATS
    return True


def _floor(form: Form) -> tuple[float, bool]:
    return _tightest(form, "minimum", "exclusiveMinimum", sign=1)


def _ceiling(form: Form) -> tuple[float, bool]:
    return _tightest(form, "maximum", "exclusiveMaximum", sign=-1)


def _tightest(form: Form, inclusive: str, exclusive: str, sign: int) -> tuple[float, bool]:
    """A bound, signed so that more is tighter, and whether the bound itself is refused."""
    bounds = [(-math.inf, False)]
    if inclusive in form.keywords:
        bounds.append((sign * form.keywords[inclusive], False))
    if exclusive in form.keywords:
        bound = sign * form.keywords[exclusive]
        is_whole = form.type == "integer" and isinstance(bound, int)
        bounds.append((bound + 1, False) if is_whole else (bound, True))
    return max(bounds)
