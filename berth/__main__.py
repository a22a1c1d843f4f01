"""The entry point. It imports nothing else until SIGTERM is seen to."""

import io
import os
import signal
import sys


def main() -> None:
    # A container's first process is spared every signal that it has no handler for.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _frame: os._exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Users' text may have characters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    from runtime.unused_imports import leave_out_jinja, without_rich

    leave_out_jinja()
    with without_rich():
        from berth import cli
    cli.main()


if __name__ == "__main__":
    main()
