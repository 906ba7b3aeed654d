"""A pytest plugin, so that tests can signal what they start even when the suite runs under `&` or `nohup`."""

from pillion.service.signals import give_children_default_signals


def pytest_configure():
    give_children_default_signals()
