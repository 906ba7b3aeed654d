"""Sessions: their logs, their clients and their schedules."""
