"""Runs the user's hooks, which `pillion.config.hooks` reads from the settings and from frontmatter.

When something happens that a hook can watch, it passes through these modules:

1. `feature` names the hook event, such as `PreToolUse`. For a tool call, `calls` gives the event's fields.
2. `runner` finds the hooks that match, and runs them side by side. `files` keeps the files that they are told of.
3. `handlers` runs one hook, as a command or as an HTTP request.
4. `verdict` adds up the exit statuses and the output of all of them, and `feature` acts on the sum.

A hook can add a permission question or spare one, but it never lifts a deny or ask rule.
"""
