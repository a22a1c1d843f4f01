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
    # structlog would load all of rich, for a renderer that Berth does not use.
    sys.modules["rich"] = None  # type: ignore[assignment]
    from berth import cli

    del sys.modules["rich"]
    cli.main()


if __name__ == "__main__":
    main()
