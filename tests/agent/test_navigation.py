import json
import sys
from pathlib import Path

import pytest

from tests.kit.model import calls
from tests.kit.programs import CHECKOUT, program

pytestmark = pytest.mark.slow


@pytest.fixture
async def ask(project, model, session):
    checker = {"command": [sys.executable, str(CHECKOUT / "tests/kit/word_server.py")], "extensions": ["txt"]}
    project.write(".pillion/settings.json", json.dumps({"checkers": {"words": checker}}))
    client = await session()

    async def ask(operation, file="cart.txt", **more):
        model.will(calls("UseTool", name="LSP", input={"operation": operation, "filePath": file, **more}))
        await client.turn("Look")
        return client.results[-1]

    return ask


async def test_definitions_references_hovers_and_symbols_follow_unsaved_text(project, editor, ask):
    project.write("cart.txt", "let total\n🛒 rate\n")
    doc = await editor.open("tax.txt", "let rate be 2\n")
    await project.do("trust")
    assert await ask("goToDefinition", line=2, character=3) == "tax.txt:1:5: let rate be 2"

    await doc.replace("let rate be 2", "\nlet rate be 3")
    await editor.settled()
    assert await ask("findReferences", line=2, query="rate") == "cart.txt:2:3: 🛒 rate\ntax.txt:2:5: let rate be 3"
    assert await ask("hover", line=2, query="rate") == "let rate be 3"
    assert await ask("documentSymbol") == "cart.txt:1:5: variable total"
    assert await ask("workspaceSymbol") == "cart.txt:1:5: variable total\ntax.txt:2:5: variable rate"


async def test_nothing_of_a_denied_file_comes_through(project, model, ask):
    project.write("cart.txt", "let total\nkey\n")
    project.write("vault.txt", "let key be canary\n")
    project.deny("Read(vault.txt)")
    await project.do("trust")

    assert {await ask(one, line=2, query="key") for one in ("goToDefinition", "hover")} == {"Nothing was found."}
    assert await ask("findReferences", line=2, query="key") == "cart.txt:2:1: key"
    assert await ask("workspaceSymbol") == "cart.txt:1:5: variable total"
    assert "vault" not in model.transcript
    assert "refused" in await ask("documentSymbol", "vault.txt")
    assert "canary" not in model.transcript


async def test_each_failure_says_why(project, ask):
    project.write("cart.txt", "CRASH\n")
    project.write("a.md", "words\n")
    assert "`pillion trust`" in await ask("documentSymbol")
    await project.do("trust")

    assert "no checker for a.md offers that" in await ask("documentSymbol", "a.md")
    assert "no checker for cart.txt offers that" in await ask("goToImplementation", line=1, character=1)
    assert "no line 9" in await ask("hover", line=9, character=1)
    assert "is not on line 1" in await ask("hover", line=1, query="CRA")
    assert await ask("hover", line=1, character=1) == "the checker words failed: it exited with status 3."


async def test_neither_it_nor_grep_quotes_a_file_that_an_ask_rule_guards(project, model, session, ask):
    project.write("cart.txt", "key\n")
    project.write("vault.txt", "let key be canary\n")
    project.write(".claude/settings.json", '{"permissions": {"ask": ["Read(vault.txt)"]}}')
    await project.do("trust")
    assert {await ask(one, line=1, query="key") for one in ("goToDefinition", "hover")} == {"Nothing was found."}

    client = await session(env={"PATH": str(Path(program("rg")).parent)})
    model.will(*(calls("Grep", pattern="key", path=path, output_mode="content") for path in (".", "vault.txt")))
    await client.prompt("Look")
    await client.answer(await client.next("question"), "yes")
    await client.next("turn_end")
    assert [("key" in result, "canary" in result) for result in client.results] == [(True, False), (True, True)]
