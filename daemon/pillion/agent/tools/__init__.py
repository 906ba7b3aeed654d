"""The built-in agent's tools. They have Claude Code's names and arguments, so that its permission rules apply to them.

`base` defines `Tool`. A tool parses its arguments, describes the call for the permission rules, and runs. The pipeline
in `pillion.agent` decides whether it may run, and records the result.

- Files: `read` also remembers what the model has seen, and `edit` and `notebooks` change only such text. `cells` shows
  a notebook as lines.
- Search: `search` holds Glob and Grep, `ripgrep` runs `rg`, and `search_scope` drops the files that are withheld.
- Shell: `shell` holds Bash and the task tools, and `jobs` runs their commands with `output_buffer` and `heredocs`.
- The user and their editor: `ask_user`, `editor` and `navigation`.

Tools reach a workspace only through its `AgentView`, which applies the gate.

The model is sent each tool's `description` and the schema of its `Input` class. Pydantic would put a docstring of that
class into the schema, so describe the class in a comment. Its name can appear in a validation error.
"""
