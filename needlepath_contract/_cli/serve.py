"""`serve`: run the stand-in until it is interrupted."""

import contextlib
import signal
import threading
from argparse import Namespace

from needlepath_contract._standin.server import DEFAULT_KEY, Server
from needlepath_contract._standin.service import NOTICE


def run(args: Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    api_keys = [key.strip() for key in args.api_key] or [DEFAULT_KEY]
    with (
        contextlib.suppress(KeyboardInterrupt),
        Server(api_keys, port=args.port, faults=args.fault) as server,
    ):
        print(f"Serving {server.url} ({NOTICE})", flush=True)
        threading.Event().wait()
    return 0
