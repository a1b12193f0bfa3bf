from needlepath_contract._conformance.cases.loading import load_cases as load_cases  # MOVED
