"""What tests of withheld text share."""

from pathlib import Path

from tests.kit.programs import program

CANARY = "canary-7f3a"
HARMLESS = "nothing to hide"


async def finish(desk, prompt="go"):
    """Run a turn, and agree to every question in it."""
    await desk.prompt(prompt)
    turns, answered = len(desk.all("turn_end")), {answer["question"] for answer in desk.all("answer")}
    while len(desk.all("turn_end")) == turns:
        await desk.catch_up()
        for question in desk.all("question"):
            if question["id"] not in answered:
                answered.add(question["id"])
                await desk.answer(question, "yes")


async def shown(viewer, *ids):
    """All that a device is sent when it reads these sessions from their start."""
    viewer.heard.clear()
    for id in ids:
        await viewer.join(resume=id)
        viewer.events, viewer.live = [], {"revision": None}
        await viewer.catch_up()
        await viewer.call("sessions/read")
    return "".join(viewer.heard)


def with_ripgrep(project):
    """An environment in which Grep works."""
    return {"PATH": f"{project.world.env['PATH']}:{Path(program('rg')).parent}"}
