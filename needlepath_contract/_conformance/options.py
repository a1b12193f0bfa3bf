from needlepath_contract._conformance.report.builder import Options, read_known_failures  # MOVED

__all__ = ["Options", "read_known_failures"]
