"""From an OpenAPI file to a list of changes, or to bindings.

OpenAPI can say one thing in many ways, so every file is first rewritten into one small dialect,
the normal form (`load`, `normal`, `merge`). Both commands work on that alone.

`diff` compares two normal forms. It judges the common changes, and lists any other as not judged.

`generate` forces a normal form open (`opening`), so that a server can add to its replies. From the
result come the schemas that are checked at run time (`bundle`) and the Python code (`outline`,
`bindings`, `keywords`). Nothing here needs `generated/` to exist.
"""
