"""The replies of the routes other than select, which are held to their schemas."""

from needlepath_contract._client.delivery import Delivery
from needlepath_contract._contract.clauses.service import wrong_selection_id
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.schema import Json, reply_schema
from needlepath_contract._contract.schema_clauses import add_schema_clauses
from needlepath_contract._contract.table import ClauseTable, Fact, Verdict
from needlepath_contract._http.reply import Reply

_CLAUSES = ClauseTable[Exchange]()
add_schema_clauses(_CLAUSES)


@_CLAUSES.must(
    "routes/outcomes", "An outcome report's id is echoed.", facts=[Fact.REQUEST], fatal=True
)
def selection_id_is_echoed(exchange: Exchange) -> Verdict:
    return wrong_selection_id(exchange) or True


def checked_fields(delivery: Delivery, reply: Reply, api_key: str) -> Json:
    """The fields of a reply that its model can hold. A broken contract raises."""
    exchange = Exchange.build(
        reply_schema(delivery.role),
        parse(reply.body),
        delivery.body,
        request_is_valid=True,
        api_key=api_key,
    )
    _CLAUSES.enforce(exchange)
    return exchange.reply
