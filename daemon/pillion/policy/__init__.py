"""Settings files and permission rules: what an agent may see, change and run.

The package answers two questions.

- May this file's text go to an agent? `paths.path_policy.PathPolicy` answers, and the workspace's gate asks it about
  every message that leaves. This is a hot path.
- May the built-in agent make this call? `permissions.Permissions` answers. It takes a `calls.Call`, collects every
  `decisions.Concern` that the rules raise about the call, and reduces them to one `calls.Ruling`: allow, ask or deny.

The answers are built from four subpackages.

- `settings` finds and reads the settings files, orders them in layers, and knows which workspaces are trusted.
- `paths` resolves a path to all of its names, and matches Read and Edit rules against them.
- `shell` works out which programs a command would run and which files it would reach.
- `sandbox` turns settings and deny rules into what a sandbox must enforce.

`hosts` matches host names for network rules, and `subject_paths` guesses which files an unknown command names.

Three principles hold throughout. Whatever cannot be checked is denied or asked about. A setting that restricts counts
from any file, while a repository's setting that grants counts only once the user trusts the workspace. Settings files
are checked for changes on every use, so a new rule holds at once.

This package decides about paths and commands. It never sees the text of the files that it guards, and it knows nothing
of buffers, sessions or wire formats.
"""
