"""Settings files, the layers that they form, and which of them are trusted.

Settings are put together in four steps.

1. `scope` describes one agent: where it started, its Claude config folder, and its flags.
2. `layers` lists the places where settings may be for that scope, from managed policy down to the user's own file.
3. `files` reads and parses each one, and keeps the result until the file changes.
4. `effective` combines the layers for one session at one moment. Deny and ask rules hold from every layer. A
   repository's allow rules count only if `trust` says that the user trusts the workspace.

`auto` and `checkers` each read one group of settings. `saving` writes the rules from "always allow", `lint` finds rules
that can never match, and `quarantine` marks the configuration that a sandboxed command may have created.

A file that exists but cannot be read raises `BrokenSettings`. It must never count as empty, or its deny rules would
lapse. Matching rules against paths and commands is the job of `policy.paths` and `policy.shell`.
"""
