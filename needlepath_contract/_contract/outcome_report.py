# MOVED
from needlepath_contract._contract.request import selection_id_in as selection_id_in
