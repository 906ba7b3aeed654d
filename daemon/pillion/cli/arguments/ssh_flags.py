"""The `--ssh` flags."""

import argparse
from argparse import Namespace

from pillion.client.connection import DaemonConnection, Route


def add_ssh(*parsers: argparse.ArgumentParser) -> None:
    """With no default, so that a subcommand does not undo what was given before its name."""
    for parser in parsers:
        parser.add_argument("--ssh", metavar="HOST", default=argparse.SUPPRESS, help="on another machine, through ssh")
        parser.add_argument("--ssh-pillion", metavar="PATH", default=argparse.SUPPRESS, help="where pillion is there")


def connect(args: Namespace) -> DaemonConnection:
    use_if_asked(args)
    return DaemonConnection()


def use_if_asked(args: Namespace) -> None:
    """From here on, this process's links lead to the other machine."""
    if getattr(args, "ssh", None) is not None:
        from pillion.client.ssh.route import SshRoute

        Route.current = SshRoute(args.ssh, getattr(args, "ssh_pillion", None))
