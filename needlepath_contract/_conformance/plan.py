from needlepath_contract._conformance.live.run import make_plan, refuse_key_as_label  # MOVED

__all__ = ["make_plan", "refuse_key_as_label"]
