from pillion.store.database import Database
from pillion.workspace.registry import Registry
from tests.kit.waiting import until


async def test_only_an_unused_workspace_closes_itself(tmp_path):
    registry = Registry(Database(tmp_path / "db"), idle_seconds=0.05)
    used = registry.open(tmp_path / "used")
    agent = used.admit("claude-code")
    registry.open(tmp_path / "unused")

    await until(lambda: list(registry) == [used])
    agent.leave()
    await until(lambda: list(registry) == [])
    registry.shut_down()
