"""Prints Markdown tables. Arguments keep only what they name, such as `outage` or `async`."""

import sys

from tests.bench import calls, costs, outage
from tests.bench.tables import print_heading, print_row, with_goal


def wanted(name):
    return len(sys.argv) == 1 or any(word in name for word in sys.argv[1:])


workloads = [work for work in calls.WORKLOADS if wanted(work.name)]
if workloads:
    print_heading("Workload", "Ours, ms", "Vendor, ms", "Floor, ms", "Times as fast")
for work in workloads:
    ours, theirs, _ = times = calls.measure(work)
    milliseconds = (f"{seconds * 1000:.3g}" for seconds in times)
    print_row(work.name, *milliseconds, with_goal(theirs / ours, work.goal))

groups = [costs.start_up, costs.memory, costs.foreign_text, costs.audit, costs.stand_in]
groups = [group for group in groups if wanted(group.__name__)]
if groups:
    print_heading("Cost", "Ratio", "At most")
for group in groups:
    for name, ratio, most in group():
        print_row(name, f"{ratio:.2f}", f"{most}{'' if ratio <= most else ', missed'}")

if wanted("outage"):
    outage.print_table()

if wanted("agents"):
    # Imported last, since the frameworks' many objects would slow the collector in other rows.
    from tests.bench import agents

    agents.print_tables()
