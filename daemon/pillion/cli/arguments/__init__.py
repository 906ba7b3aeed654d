"""The flags and help text of every command.

Each area's module has an `add` function that declares its commands with `command.command`. A declaration names the
function to run as a string, such as "commands.review:listing", so that `dispatch` imports only the one that it needs.
`agent_flags` and `ssh_flags` hold flags that several commands share, and the code that interprets them.

Every run of `pillion` loads these modules, so they must not import the commands or any slow library.
"""
