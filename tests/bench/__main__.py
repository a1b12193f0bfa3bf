"""Prints two Markdown tables. Arguments keep only the rows, or the costs, that they name."""

import sys

from tests.bench import calls, costs


def wanted(name):
    return len(sys.argv) == 1 or any(word in name for word in sys.argv[1:])


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


row("Workload", "Ours, ms", "Vendor, ms", "Floor, ms", "Times as fast", "Goal")
row(*["---"] * 6)
for work in (work for work in calls.WORKLOADS if wanted(work.name)):
    ours, theirs, _ = times = calls.measure(work)
    goal = f"{work.goal}{'' if theirs / ours >= work.goal else ', missed'}"
    row(work.name, *(f"{seconds * 1000:.3g}" for seconds in times), f"{theirs / ours:.1f}", goal)

print()
row("Cost", "Ratio", "At most")
row(*["---"] * 3)
for group in (costs.start_up, costs.memory, costs.audit, costs.stand_in):
    for name, ratio, most in group() if wanted(group.__name__) else ():
        row(name, f"{ratio:.2f}", f"{most}{'' if ratio <= most else ', missed'}")
