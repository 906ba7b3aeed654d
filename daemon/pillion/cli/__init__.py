"""The `pillion` command.

`main` hands the command line to `dispatch`, which parses it and then imports only the command that was named.

- `arguments` declares every command's flags and help text.
- `commands` has the functions that run them.
- `setup` works out what `pillion setup` changes in an editor's or an agent's configuration.
- `tui`, `headless` and `acp` show an agent session in a terminal, to a script (`-p`) and to an ACP editor.
- `advice`, `claude_plugin`, `inventory` and `roots` hold what several commands share.

A command knows a workspace's state only as the daemon reports it, through `pillion.client`. Editors and agents wait
for these commands to start, so slow libraries are imported only where they are needed.
"""

import sys


def main() -> int:
    # Editors wait for `pillion lsp` and agents wait for `pillion hook`, so these two skip the argument parser.
    # Some editors add `--stdio` without being asked to.
    if sys.argv[1:] in (["lsp"], ["lsp", "--stdio"]):
        from pillion_lsp import shim

        return shim.main()
    if sys.argv[1:] == ["hook"]:
        from pillion.cli.commands import hook

        return hook.main()
    from pillion.cli.dispatch import run

    return run(sys.argv[1:])
