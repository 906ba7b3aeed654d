"""The built-in agent, which is one backend of `pillion.sessions`. It sees a workspace only through an `AgentView`.

`backend` builds the agent of one session, and starts and stops its turns. `loop` runs a turn: it sends the
conversation to the model (`model/`), and passes each tool call of the reply through `pipeline`, which checks the
permissions and runs the tool (`tools/`, listed by `toolbox`). `reminder_builder` adds what has changed around the
agent to each message. Every step is appended to the session's log, and the loop acts on `agent_history` alone, so a
restart finds a turn where it left off.

Everything else, such as hooks, skills and subagents, is a `Feature` (`features/`) that the loop and the pipeline call
at fixed points. Features share the session's `AgentContext`, and steer the current `Turn` through its methods.
"""
