"""Judge a live server (`probes`, `runner`) or recorded traffic (`recordings`, `audit`).

Both feed a `Tally`, which becomes the one report that `reports` writes in four formats.
"""
