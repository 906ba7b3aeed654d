"""`pillion trust`."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from pillion.cli.link import refuse_under_agent, running
from pillion.cli.output import say
from pillion.cli.privacy import root_here
from pillion.policy.checkers import checker_specs
from pillion.policy.settings import SettingsFiles
from pillion.policy.trust import set_trust
from pillion.workspace.roots import find_root


def trust(args: Namespace) -> None:
    refuse_under_agent("trusting a workspace")
    root = find_root(Path.cwd() / args.dir) if args.dir else root_here()
    specs = [] if args.revoke else checker_specs(SettingsFiles(), root, os.environ.get("PATH", ""))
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
    say("The allow rules and extra folders in its settings now count for the built-in agent, too.")
    say("`pillion trust --revoke` takes this back.")
