"""The JSON that the daemon and its clients exchange, defined once as types.

docs/reference/session-protocol.md describes the same messages in prose.

- `events` has every event of a session's log. Its parts are in `content` and `questions`.
- `replies` has the results of the session methods, and `reviews` has those of the review methods. `methods` ties
  each method's name to its result.
- `plugins` has the messages that an editor's plugin draws.
- `errors` has the codes and reasons of a request that fails.
- `rewind` decides which events still count after a rewind, `tools` sorts tools into the kinds that a client draws
  differently, and `devices` lists the fields that a paired device may see.

The types are `TypedDict`s, so a message is its parsed JSON and nothing is checked at run time. mypy narrows a union
when code tests its tag, as in `if event["type"] == "prompt"`. A field is `NotRequired` if some producers leave it out,
or if a log that an earlier release stored lacks it.

Every layer may import this package, including commands that must start fast. It therefore does no I/O, and it imports
only the standard library's lightest modules and `pillion.errors`. Making the classes still takes a few milliseconds, so
the modules that `pillion -p` loads import them only under `TYPE_CHECKING`.
"""
