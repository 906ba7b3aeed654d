"""Subagents, the task list that they share, and git worktrees.

The session that the user talks to is the *lead*. Each subagent is a session of its own, with its own log. A *teammate*
is a subagent that was given a name: it runs in the background, can send messages, and keeps its tasks between turns.
The lead's log has the state of every subagent and task, so a team survives a restart of the daemon.

- `team` starts, wakes and stops subagents, and its overview describes a subagent's life. `member` has its records,
  and `forwarding` copies a subagent's questions, warnings and costs to the lead's log.
- `roles` has the built-in types of agent, and `subagent_policy` keeps a subagent within its lead's rights.
- `board` is the task list.
- `worktree` runs git on one worktree, and `worktree_merge` brings its changes back to the main tree as edits.
- `agent_tools`, `task_tools` and `worktree_tools` are the three features that offer all this to the model.
"""
