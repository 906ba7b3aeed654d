"""`pillion trust`, which lets a workspace's own checkers, hooks, servers and rules take effect."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from pillion.cli.inventory import book_for
from pillion.cli.roots import root_here
from pillion.client.connection import refuse_under_agent, running
from pillion.config.inventory import folders_with_a_setup, survey
from pillion.config.item import Item, LoadStatus, shortened
from pillion.output import say
from pillion.policy.settings.checkers import CheckerSpec, checker_specs
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.trust import set_trust
from pillion.workspace.roots import find_root


def trust(args: Namespace) -> None:
    refuse_under_agent("trusting a workspace")
    root = find_root(Path.cwd() / args.dir) if args.dir else root_here()
    if args.revoke:
        set_trust(root, trusted=False)
        _notify_daemon(root)
        say(f"{root} is no longer trusted. Nothing from it will run.")
        return
    checkers = checker_specs(SettingsFiles(), root, os.environ.get("PATH", ""))
    enabled = _grant(root)
    _notify_daemon(root)

    say(("bold", str(root)), " is trusted. Pillion may now run checkers there, which can run the project's own code.")
    for checker in checkers:
        _print_checker(checker)
    if not checkers:
        say("  None is on PATH or in settings yet: see docs/reference/diagnostics.md.")
    if enabled:
        say("For the built-in agent, these now count too:")
    for item in enabled:
        _print_item(item, root)
    say("Hooks, servers and allow rules that it gains later will count too.")
    say("`pillion trust --revoke` takes this back.")


def _notify_daemon(root: Path) -> None:
    if connection := running():
        connection.call("reconsider", folder=str(root))


def _print_checker(checker: CheckerSpec) -> None:
    details = f"  for {' '.join(checker.extensions)}, from {checker.origin}"
    say(f"  {checker.name}: {shlex.join(checker.command)}", ("dim", details))


def _print_item(item: Item, root: Path) -> None:
    description = item.runs or shortened(item.remark, root)
    first_line, *other_lines = description.split("\n")
    heading = f"  {item.kind} {item.name}".rstrip()
    if first_line:
        heading += f": {first_line}"
    say(heading, ("dim", f"  from {shortened(item.origin, root)}"))
    for line in other_lines:
        say(f"    {line}")


def _grant(root: Path) -> list[Item]:
    """Trust the workspace, and return the items that take effect because of that.

    The list is the same even if the workspace was already trusted.
    """
    folders = folders_with_a_setup(root)
    untrusted_settings = book_for(root, trusted=False)
    seen: dict[Item, None] = {}  # An ordered set.
    seals: set[str] = set()
    # Some items count only once their seal is recorded. An approved file can import another that needs a seal of its
    # own, so repeat until no new seal appears.
    while True:
        set_trust(root, trusted=True, seals=seals)
        seen |= dict.fromkeys(survey(untrusted_settings, folders))
        found_seals = {item.seal for item in seen if item.seal}
        if found_seals == seals:
            break
        seals = found_seals
    with_trust = survey(book_for(root), folders)
    enabled = [item for item in seen if item.standing is LoadStatus.UNTRUSTED and item not in with_trust]
    # A hook whose script is missing is skipped for now, but it will run as soon as the script appears.
    dormant = [item for item in with_trust if item.standing is LoadStatus.SKIPPED and item.runs]
    return enabled + dormant
