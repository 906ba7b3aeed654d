"""Sessions, for any kind of agent. This package imports nothing from `pillion.agent`.

A session is one conversation with one agent. Its `Log` is an append-only list of events, and its `History` is what
those events add up to: whether a turn is open, which prompts are queued and which questions wait for an answer.
Clients (terminals, editors, devices and schedules) attach to a `Session`, which checks and stores what they send. The
session's `Backend` makes the agent act on it, and appends what the agent does to the same log.

    client -> Session -> Log <- Backend <-> agent

`Sessions` (registry.py) finds, creates, loads and unloads sessions. `Host` makes that registry on first use, and runs
the schedules.

To add a backend:

1. Subclass `Backend` (backend.py), which drives the agent of one session. Declare its `capabilities`, and implement
   the methods that they name. docs/reference/session-protocol.md describes the events that it appends.
2. Subclass `BackendFactory` (factory.py), which makes that backend, and holds what all of its sessions share.
3. Register the factory under the agent's name in `pillion.service.backends`, importing it only when it is called for.
4. Create its sessions with `Sessions.create(..., agent=name)`.

`pillion.agent.backend` is the built-in agent's backend, and tests/agent/test_backends.py has a very small one.
"""
