"""`--ssh HOST`: the session protocol over the user's own ssh."""

from argparse import Namespace

from pillion.client.connection import DaemonConnection, Route


def link_for(args: Namespace) -> DaemonConnection:
    use_if_asked(args)
    return DaemonConnection()


def use_if_asked(args: Namespace) -> None:
    """From here on, this process's links lead to the other machine."""
    if getattr(args, "ssh", None) is not None:
        from pillion.client.ssh.route import SshRoute

        Route.current = SshRoute(args.ssh, getattr(args, "ssh_pillion", None))
