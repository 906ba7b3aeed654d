"""Schedules: prompts that run at set times.

`store` keeps each `Schedule`, and `timing` works out when it is next due. Commands and the agent's tools only change
the store. `scheduler` follows it, and carries out each run as an ordinary client of a session.
"""
