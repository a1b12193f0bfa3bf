"""The gate: judge a server, and say OK only when there was the evidence to say so.

- `live` sends probes to a server, and compares the run with a baseline (`conformance`).
- `cases` runs a team's own cases, within such a run or under several labels (`compare`).
- `audit` reads recordings of past traffic, and adds up what going live would save (`check`).
- `report` adds up the verdicts, and writes them for a terminal or as JSON, JUnit XML or HTML.

A run ends in one of three ways, which are its exit statuses: all is well (0), something was found
(1), or the evidence is missing (2).
"""
