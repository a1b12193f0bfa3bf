"""Every rule of the Needlepath contract that is not a type. Importing a module fills the table."""

from needlepath_contract._contract.clauses import accounting, content, outcomes, service
from needlepath_contract._contract.clauses.base import CLAUSES

__all__ = ["CLAUSES", "accounting", "content", "outcomes", "service"]
