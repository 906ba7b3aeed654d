import pytest

from tests.kit.model import calls

pytestmark = pytest.mark.slow


async def test_dont_ask_mode_refuses_whatever_would_be_a_question(project, model, session):
    project.write("a.txt", "text\n")
    client = await session(options={"mode": "dontAsk"})
    model.will(
        [
            calls("Read", file_path="a.txt"),
            calls("Read", file_path="../outside.txt"),
            calls("Write", file_path="b.txt", content="new\n"),
            calls("Bash", command="touch c.txt"),
        ]
    )
    await client.turn("Go")

    read, *refused = sorted(client.all("tool_result"), key=lambda event: event["id"])
    assert "text" in read["content"]
    assert ["dontAsk mode asks nothing" in event["content"] for event in refused] == [True] * 3
    assert not client.all("question")
    assert not await project.reviews()
    assert [file.name for file in project.root.glob("*.txt")] == ["a.txt"]
