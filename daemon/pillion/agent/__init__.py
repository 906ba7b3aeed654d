"""The built-in agent, which is one backend of `pillion.sessions`. It sees a workspace only through an `AgentView`.

`backend` builds the agent of one session. `client_rights` decides whose rights it works with, and `turn_runner` starts
and stops its turns. `loop` runs a turn: it sends the conversation to the model (`model/`), and passes each tool call of
the reply through `pipeline`, which checks the permissions and runs the tool (`tools/`, listed by `toolbox`).
`reminder_builder` adds what has changed around the agent to each message. Every step is appended to the session's log,
and the loop acts on `agent_history` alone, so a restart finds a turn where it left off.

Every review that the agent causes is stamped with an `Origin`: the id of the session (for a subagent, its own), the
seq of the prompt that began the turn, and the id of the call.

Everything else, such as hooks, skills and subagents, is a `Feature` (`features/`) that the loop and the pipeline call
at fixed points. Features share the session's `AgentContext`, and steer the current `Turn` through its methods.
"""
