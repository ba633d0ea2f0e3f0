"""Where the `amiss` process begins."""

import signal
import sys


def start() -> int:
    """Run the command, and return the exit status.

    SIGHUP asks a monitor to read its file again. Before the first reading and after the last there is nothing to do
    about it, so it is ignored from here on, except while the monitor catches it. The imports wait until that is set.
    """
    if sys.argv[1:2] == ["watch"] and hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    from amiss.cli import main

    return main()


if __name__ == "__main__":
    sys.exit(start())
