from tests.agent.conftest import model, session

__all__ = ["model", "session"]
