"""Run blocking work on a thread that does not keep the program from exiting.

An executor would not do, because Python waits for its threads at exit.
"""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future


def start_thread[T](work: Callable[[], T]) -> Future[T]:
    """Run `work` to its end on a new daemon thread, with the caller's context variables."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=run, context=context, name="needlepath", daemon=True).start()
    return future
