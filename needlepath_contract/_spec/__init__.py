"""From an OpenAPI file to bindings. Nothing here needs `generated/` to exist.

load -> normal -> opening -> bindings and bundle -> generate. `diff` compares two normal forms.
"""
