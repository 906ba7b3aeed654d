"""OpenTelemetry over OTLP, to a collector that the user has named."""
