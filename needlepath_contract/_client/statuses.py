# MOVED
from needlepath_contract._client.delivery import status_error as status_error
