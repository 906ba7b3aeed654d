"""Sessions, for any kind of agent. This package imports nothing from `pillion.agent`.

A session is one conversation with one agent. Its `Log` is an append-only list of events, and its `History` is what
those events add up to: whether a turn is open, which prompts are queued and which questions wait for an answer.
Clients (terminals, editors, devices and schedules) attach to a `Session`, which checks and stores what they send. The
session's `Backend` makes the agent act on it, and appends what the agent does to the same log.

    client -> Session -> Log <- Backend <-> agent

`Sessions` (registry.py) finds, creates, loads and unloads sessions. `Host` makes that registry on first use, and runs
the schedules.

A `Backend` (backend.py) drives the agent of one session, and a `BackendFactory` (factory.py) makes the backends of one
kind of agent. "How to add a backend" in docs/internals/architecture.md gives the steps.
"""
