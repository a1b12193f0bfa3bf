from needlepath_contract._conformance.live.run import Run as Run  # MOVED
