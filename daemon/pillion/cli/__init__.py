"""The `pillion` command."""

import sys


def main() -> int:
    # Editors wait for `pillion lsp`, so it skips the cost of the other commands. Some add `--stdio` unasked.
    if sys.argv[1:] in (["lsp"], ["lsp", "--stdio"]):
        from pillion_lsp import shim

        return shim.main()
    if sys.argv[1:] == ["hook"]:
        from pillion.cli.commands import hook

        return hook.main()
    from pillion.cli.dispatch import run

    return run(sys.argv[1:])
