"""Keeps the signals that the daemon's starter ignored or blocked from affecting the programs that the daemon runs."""

import signal

# A shell starts a background job with the first two ignored, and `nohup` adds the third.
_OFTEN_IGNORED = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM)


def give_children_default_signals() -> None:
    """Go on ignoring what this process was told to ignore, without passing that on.

    An ignored or blocked signal stays so across exec, and a shell cannot even trap one that it inherits ignored. A
    handler is reset by exec, so one that does nothing takes its place.
    """
    for number in _OFTEN_IGNORED:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:  # That would throw away every child's exit status.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
