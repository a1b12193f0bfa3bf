# MOVED
from needlepath_contract._contract.request import MAX_REQUEST_BYTES as MAX_REQUEST_BYTES
from needlepath_contract._contract.request import encode as encode
