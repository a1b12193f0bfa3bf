"""A report or a comparison as text: for a terminal, or as JSON, JUnit XML or HTML.

`wording` holds the sentences and tables that several formats share. The strings of a report are
printable already, and XML and HTML are built as trees, so nothing here escapes text by hand.
"""
