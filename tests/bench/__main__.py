"""Prints Markdown tables. Arguments keep only what they name, such as `outage` or `async`."""

from argparse import ArgumentParser

from tests.bench import calls, costs, outage
from tests.bench.tables import print_heading, print_row, with_goal

parser = ArgumentParser(description=__doc__)
parser.add_argument("words", nargs="*")
parser.add_argument("--runs", metavar="FOLDER", help="recorded agent runs, as `replay` takes them")
options = parser.parse_intermixed_args()


def wanted(name):
    return not options.words or any(word in name for word in options.words)


workloads = [work for work in calls.WORKLOADS if wanted(work.name)]
if workloads:
    print_heading("Workload", "Ours, ms", "Vendor, ms", "Bare httpx, ms", "Times as fast")
for work in workloads:
    ours, theirs, _ = times = calls.measure(work)
    milliseconds = (f"{seconds * 1000:.3g}" for seconds in times)
    print_row(work.name, *milliseconds, with_goal(theirs / ours, work.goal))

groups = [costs.start_up, costs.memory, costs.audit, costs.stand_in]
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

    agents.print_cached_calls()
    if options.runs:
        agents.print_runs(options.runs)
    else:
        print("\nRecorded agent runs are skipped: name a folder with `make bench RUNS=folder`.")
