import tests.offline  # noqa: F401
