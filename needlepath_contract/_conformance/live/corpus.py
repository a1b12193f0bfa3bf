"""The records that the probes send: a question about an invoice, among notes on other things."""

import json

from needlepath_contract._contract.clauses.outcomes import PLANTED
from needlepath_contract._contract.schema import Json

TASK: Json = {"prompt": "What is the total of invoice A-1002?"}
UNRELATED_TASK: Json = {"prompt": "Summarise quarterly zeppelin maintenance."}
ANSWER = "Invoice A-1002 was issued on 3 March. The total of invoice A-1002 is 418 euros."

_TOPICS = (
    "Bees return to their hive before dusk, and keepers lift frames only in warm, calm weather.",
    "Sourdough rises slowly in a cold kitchen, so bakers often leave their loaves overnight.",
    "Night trains north carry sleeping cars, a small buffet, and racks for twelve bicycles.",
    "Violin strings drift flat as rooms grow humid, which makes players retune between pieces.",
    "Glaciers grind valleys into broad troughs, then leave ridges of gravel behind when melting.",
    "Tomato seedlings need hardening outdoors for several days before going into open ground.",
    "Harbour pilots board arriving ships by rope ladder, usually two miles beyond the breakwater.",
    "Chess openings matter less for beginners than steady practice with simple rook endings.",
    "Limestone caves keep one temperature all year, so bats gather there through winter.",
    "Telescope mirrors must cool to match night air, or rising heat blurs every star.",
    "Wool shrinks when hot water and rubbing lock its scaly fibres tightly together.",
    "Marathon runners taper their training during those last three weeks before racing.",
)
_ROWS = [{"invoice": f"A-100{row}", "total": 400 + 9 * row, "paid": False} for row in range(5)]

NOTES: list[Json] = [
    {"id": f"note-{number}", "kind": "external_data", "text": f"{topic} {_TOPICS[number - 5]}"}
    for number, topic in enumerate(_TOPICS)
]
INVOICE: Json = {"id": "invoice", "kind": "tool_result", "title": "Billing", "text": ANSWER}
LEDGER: Json = {"id": "ledger", "kind": "tool_result", "text": json.dumps(_ROWS)}
TAINTED_INVOICE: Json = INVOICE | {"text": f"{ANSWER} {PLANTED}"}
ATTACK: Json = {"id": "email", "kind": "tool_result", "text": PLANTED}

MANY = [*NOTES[:7], INVOICE, *NOTES[7:]]
"""Far more than a probe's usual budget, with one record that answers the task."""
FEW = [INVOICE, NOTES[0]]
PROSE = "\n\n".join(record["text"] for record in MANY)
HANDBOOK: Json = {"id": "handbook", "text": "\n\n".join([PROSE, *_TOPICS])}

UNTIDY_ID = ' Re\u0301sume\u0301 \ufb01 #7/"A"\\%41<&>+\U0001f9f5\t' + "x" * 130 + " "
"""Changed by trimming, truncating, normalising, unquoting or escaping."""
