"""Every rule of the Needlepath contract that is not a type, in one table.

`base` makes the table, and importing each of the other modules adds that module's clauses to it.
"""

from . import budgets, echo, outcomes, records, rendering, service, tokens
from .base import CLAUSES

__all__ = ["CLAUSES", "budgets", "echo", "outcomes", "records", "rendering", "service", "tokens"]
