"""From OpenAPI files to a list of changes, or to bindings.

`load` reads a file, and `normal` rewrites it into one small dialect, the normal form, which all
else works on. `diff` compares two normal forms, `overlay` lays the vendor's over ours, and
`generate` turns the result into `generated/`, which nothing here needs in order to run.
"""
