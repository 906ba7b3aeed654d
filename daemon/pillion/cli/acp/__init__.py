"""`pillion acp`: a client of the session protocol that speaks the Agent Client Protocol (ACP) to an editor.

`server` has the methods that the editor calls, and keeps an `AcpSession` (in `session`) for each session that the
editor has open. An `AcpSession` follows the session's log. It passes each event to `updates`, which turns it into ACP
updates, and each open question to `questions`, which puts it to the editor as permission requests. `prompts`,
`content` and `selectors` convert the smaller values in one direction or the other.

Turns run in the daemon, and go on when the editor leaves. This package knows nothing of the agent beyond its events.
"""
