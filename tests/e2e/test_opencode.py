import asyncio
import re

import pytest

from tests.kit.programs import CHECKOUT, program
from tests.kit.waiting import PATIENCE

pytestmark = pytest.mark.real


async def test_opencode_connects_with_the_lines_from_the_docs(project):
    world, page = project.world, (CHECKOUT / "docs/agents.md").read_text()
    project.write("opencode.json", re.search(r"### opencode\n.*?```json\n(.*?)```", page, re.DOTALL)[1])
    quiet = {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    opencode = await asyncio.create_subprocess_exec(
        *(*world.prefix, program("opencode"), "mcp", "list"),
        cwd=project.root,
        env=world.env | quiet,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        async with asyncio.timeout(4 * PATIENCE):
            shown = (await opencode.communicate())[0].decode()
    finally:
        if opencode.returncode is None:
            opencode.kill()
    assert re.search(r"pillion\W+(90m)?connected", shown), shown
    assert await project.status()  # Only a request for the tools opens the workspace.
