"""File identity, and the rules on paths.

A verdict on a path takes four steps.

1. `identity` finds every name of the file: as written, through each symlink, and as the disk spells it. A deny rule
   for any of those names denies the file.
2. `projects` finds the repositories and workspaces that hold the file, since the rules of each apply to it.
3. `rules` parses their Read and Edit rules into `globs`. `ignore_files` does the same for `.cursorignore` and its kin.
4. `path_policy` anchors each rule to its folder and returns the first denial. For context that an agent gets unasked,
   it also applies the list of secret files in `sensitive`.

`access` builds on those verdicts for the built-in agent. It adds allow rules, the permission mode, the working
directories, and the list in `protected`. `wildcards` and `walk` serve searches for files, and decide no permissions.

The gate asks for a verdict on every message to an agent, so an extra system call here is paid very often. Patterns come
from untrusted repositories, so no pattern may make matching slow.
"""
