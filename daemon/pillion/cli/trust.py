"""`pillion trust`."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from pillion.cli.inventory import book_for
from pillion.cli.link import refuse_under_agent, running
from pillion.cli.output import say
from pillion.cli.privacy import root_here
from pillion.config.item import Item, Standing, shortened
from pillion.config.survey import folders_with_a_setup, survey
from pillion.policy.checkers import checker_specs
from pillion.policy.settings import SettingsFiles
from pillion.policy.trust import set_trust
from pillion.workspace.roots import find_root


def trust(args: Namespace) -> None:
    refuse_under_agent("trusting a workspace")
    root = find_root(Path.cwd() / args.dir) if args.dir else root_here()
    specs = [] if args.revoke else checker_specs(SettingsFiles(), root, os.environ.get("PATH", ""))
    waiting = [] if args.revoke else _what_needs_trust(root)
    set_trust(root, trusted=not args.revoke)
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
        say("  None is on PATH or in settings yet: see docs/diagnostics.md.")
    if waiting:
        say("For the built-in agent, these now count too:")
    for item in waiting:
        first, *rest = (item.runs or shortened(item.remark, root)).split("\n")
        say(f"  {item.kind} {item.name}".rstrip(), f": {first}", ("dim", f"  from {shortened(item.origin, root)}"))
        for line in rest:
            say(f"    {line}")
    say("Hooks, servers and allow rules that it gains later will count too.")
    say("`pillion trust --revoke` takes this back.")


def _what_needs_trust(root: Path) -> list[Item]:
    """What waits with no trust and not with it, so the list is the same when it is trusted a second time."""
    folders = folders_with_a_setup(root)
    left = survey(book_for(root, trusted=True), folders)
    items = survey(book_for(root, trusted=False), folders)
    return [item for item in items if item.standing is Standing.UNTRUSTED and item not in left]
