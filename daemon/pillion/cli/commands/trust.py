"""`pillion trust`."""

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
from pillion.policy.settings.checkers import checker_specs
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.trust import set_trust
from pillion.workspace.roots import find_root


def trust(args: Namespace) -> None:
    refuse_under_agent("trusting a workspace")
    root = find_root(Path.cwd() / args.dir) if args.dir else root_here()
    specs = [] if args.revoke else checker_specs(SettingsFiles(), root, os.environ.get("PATH", ""))
    if args.revoke:
        set_trust(root, trusted=False)
    waiting = [] if args.revoke else _grant(root)
    if link := running():
        link.call("reconsider", folder=str(root))
    if args.revoke:
        say(f"{root} is no longer trusted. Nothing from it will run.")
        return
    say(("bold", str(root)), " is trusted. Pillion may now run checkers there, which can run the project's own code.")
    for spec in specs:
        say(
            f"  {spec.name}: {shlex.join(spec.command)}",
            ("dim", f"  for {' '.join(spec.extensions)}, from {spec.origin}"),
        )
    if not specs:
        say("  None is on PATH or in settings yet: see docs/reference/diagnostics.md.")
    if waiting:
        say("For the built-in agent, these now count too:")
    for item in waiting:
        first, *rest = (item.runs or shortened(item.remark, root)).split("\n")
        what = f"  {item.kind} {item.name}".rstrip() + f": {first}" * bool(first)
        say(what, ("dim", f"  from {shortened(item.origin, root)}"))
        for line in rest:
            say(f"    {line}")
    say("Hooks, servers and allow rules that it gains later will count too.")
    say("`pillion trust --revoke` takes this back.")


def _grant(root: Path) -> list[Item]:
    """Trusts it, and returns what counts for that reason. The list is the same when it is trusted a second time."""
    folders, seen = folders_with_a_setup(root), dict[Item, None]()
    without, sealed = book_for(root, trusted=False), set[str]()
    while True:  # An approved file can import another.
        set_trust(root, trusted=True, seals=sealed)
        seen |= dict.fromkeys(survey(without, folders))
        if sealed == (sealed := {item.seal for item in seen if item.seal}):
            break
    left = survey(book_for(root), folders)
    waiting = [item for item in seen if item.standing is LoadStatus.UNTRUSTED and item not in left]
    # A hook whose script is missing runs as soon as that appears.
    return waiting + [item for item in left if item.standing is LoadStatus.SKIPPED and item.runs]
