"""The `--ssh` flags, which point a command at the daemon on another machine."""

import argparse

from pillion.client.connection import DaemonConnection, Route


def add_ssh(*parsers: argparse.ArgumentParser) -> None:
    # The flags have no default, since a subcommand's default would overwrite what was given before its name.
    for parser in parsers:
        parser.add_argument("--ssh", metavar="HOST", default=argparse.SUPPRESS, help="on another machine, through ssh")
        parser.add_argument("--ssh-pillion", metavar="PATH", default=argparse.SUPPRESS, help="where pillion is there")


def connect(args: argparse.Namespace) -> DaemonConnection:
    """Connect to the daemon on the machine that `--ssh` names, or else on this one."""
    use_if_asked(args)
    return DaemonConnection()


def use_if_asked(args: argparse.Namespace) -> None:
    """If `--ssh` was given, send all of this process's later connections to that machine."""
    if getattr(args, "ssh", None) is not None:
        from pillion.client.ssh.route import SshRoute

        Route.current = SshRoute(args.ssh, getattr(args, "ssh_pillion", None))
