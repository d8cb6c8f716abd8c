"""OpenTelemetry spans, made from a run's events."""
