"""The agent side: each agent's protocol, as a thin adapter over an `AgentView`."""

import pillion  # noqa: F401  (It keeps this package's released module paths importable.)
