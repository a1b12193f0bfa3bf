"""The gate: judge a server, and say OK only when there was the evidence to say so.

Evidence comes from three places:

- `suite` sends `probes` to a live server, and then a team's own `cases`.
- `audit` reads `recordings` of past traffic, and adds up the `rollout` figures on the way.
- `comparison` runs the cases under several operating points.

The first two feed a `ReportBuilder`, which runs the clause table and makes a `Report`. `formats`
writes a report for a terminal, or as JSON, JUnit XML or HTML.

A run ends in one of three ways, which are its exit statuses: all is well (0), something was found
(1), or the evidence is missing (2). `evidence` says when a server has done too little.
"""
