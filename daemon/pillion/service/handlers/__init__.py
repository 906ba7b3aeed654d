"""The daemon's request handlers, one module for each group of methods.

A `*Handlers` object serves one connection. Its `methods` table maps each method's name to a pydantic model of the
params and to a coroutine, which returns a type from `pillion.protocol`. Those that hold something on behalf of their
client release it in `close`.

- `control` serves a command's connection. It adds the tables of `sessions`, `reviews`, `schedules`, `hooks` and
  `launches` to its own, and leaves `propose` to `proposals`.
- `devices` serves a paired device with a few of the same methods, and redacts their results.
- `relays` serves `pillion link`, which does not speak JSON-RPC.
- `reports` builds the results that several handlers share, and `long_poll` lets a request wait for a change.
"""
