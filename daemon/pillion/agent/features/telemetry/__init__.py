"""Sends OpenTelemetry logs and metrics over OTLP, to a collector that the user has named. It is off by default.

At the start of each turn, `feature` has `config` read the session's environment. It then watches the session's events,
which `records` turns into records. `outbox` batches those and posts them in the background, encoded by `otlp`.

No turn waits for the collector or fails because of it. `otlp` needs an optional dependency, and is imported only when
telemetry is on.
"""
