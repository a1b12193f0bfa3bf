"""A team's own cases: `loading` reads them, `running` judges one, `comparison` is `compare`."""

from needlepath_contract._conformance.cases.running import BREAKDOWNS  # MOVED
from needlepath_contract._conformance.cases.running import CaseSource as CaseSource  # MOVED

_BREAKDOWNS = BREAKDOWNS  # MOVED
