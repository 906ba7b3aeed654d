"""Text that was read before a rule denied its file goes to nobody who does not have it yet."""

import json
import re

import pytest

from tests.kit.cast import delegates, use
from tests.kit.device import Device
from tests.kit.leaks import CANARY, HARMLESS, finish, shown, with_ripgrep
from tests.kit.model import calls, held, says
from tests.kit.waiting import until

pytestmark = pytest.mark.slow

READS = {
    "read": ("Read", {"file_path": "link"}),
    "cat": ("Bash", {"command": "cat link"}),
    "grep": ("Bash", {"command": "grep -r canary private"}),
}


@pytest.fixture(autouse=True)
def notes(project):
    project.write("private/notes.txt", f"{CANARY}\n")
    (project.root / "link").symlink_to("private/notes.txt")


def deny_and_retarget(project):
    (project.root / "link").unlink()
    (project.root / "link").symlink_to("elsewhere.txt")
    project.deny("Read(/private/**)")


def looks_at_tasks():
    return [calls("TaskList"), calls("TaskGet", taskId="2"), calls("TaskUpdate", taskId="2", status="pending")]


@pytest.mark.parametrize(
    ("how", "field"),
    [("read", "subject"), ("read", "description"), ("read", "metadata"), ("cat", "activeForm"), ("grep", "subject")],
)
async def test_a_subagents_words_in_a_task_are_withheld_like_its_report(project, cast, session, how, field):
    tool, arguments = READS[how]
    quoting = {"subject": "Fix it", field: {"line": CANARY} if field == "metadata" else CANARY}
    cast.will("lead", delegates())
    cast.will(
        "general-purpose",
        calls("TaskCreate", subject=HARMLESS),
        calls(tool, **arguments),
        [calls("TaskCreate", **quoting), calls("TaskUpdate", taskId="1", status="completed")],
        says("Done."),
    )
    desk = await session(options={"unattended": True})
    await finish(desk)
    ids, viewer = [desk.id, desk.all("agent")[0]["id"]], await Device.pair(project, "--view-only")
    assert (CANARY in await shown(viewer, desk.id)) == (field in ("subject", "activeForm"))

    deny_and_retarget(project)
    cast.will("lead", looks_at_tasks(), delegates(name="mate"))
    cast.will("mate", looks_at_tasks())
    await finish(desk)
    for name in ("lead", "mate"):
        assert CANARY not in cast.heard(name)
        assert HARMLESS in cast.heard(name)
        assert "#2 [pending] (Withheld" in cast.heard(name)
    assert CANARY not in await shown(viewer, *ids)
    assert HARMLESS in await shown(viewer, desk.id)
    await project.do("down")
    assert CANARY not in await shown(viewer, *ids)

    project.deny()
    cast.will("lead", calls("TaskGet", taskId="2"))
    await finish(await caught_up(await session(resume=desk.id)))
    assert (CANARY in cast.heard("lead")) == (field != "activeForm")


async def caught_up(desk):
    await desk.catch_up()
    return desk


async def test_a_task_rewritten_in_a_worktree_is_withheld_after_the_worktree_has_gone(project, cast, session):
    project.commit()
    cast.will("lead", calls("TaskCreate", subject="Look"), delegates(isolation="worktree"))
    cast.will("general-purpose", calls("Read", file_path="link"), calls("TaskUpdate", taskId="1", subject=CANARY))
    desk = await session()
    await finish(desk)
    assert "The worktree has been removed" in desk.results[-1]
    viewer = await Device.pair(project, "--view-only")
    assert CANARY in await shown(viewer, desk.id)
    deny_and_retarget(project)
    await finish(desk, "/compact")
    cast.will("lead", calls("TaskList"))
    await finish(desk)
    assert "Tasks that are not completed" in cast.heard("lead")
    assert CANARY not in cast.heard("lead") + await shown(viewer, desk.id)


@pytest.mark.parametrize("is_denied", [False, True])
@pytest.mark.parametrize("how", READS)
async def test_a_result_that_waits_for_a_question_is_judged_again(project, model, session, how, is_denied):
    tool, arguments = READS[how]
    model.will([calls(tool, **arguments), calls("Bash", command="touch made")])
    desk = await session()
    await desk.prompt("go")
    question = await desk.next("question")
    assert CANARY in desk.results[0]
    if is_denied:
        deny_and_retarget(project)
    await desk.answer(question, "yes")
    await desk.next("turn_end")
    assert (CANARY in model.transcript) != is_denied


@pytest.mark.parametrize("is_denied", [False, True])
async def test_a_report_that_waits_in_the_leads_queue_is_judged_again(project, cast, session, is_denied):
    reply = held(says(CANARY))
    cast.will("lead", [delegates(run_in_background=True), calls("Bash", command="touch made")])
    cast.will("general-purpose", calls("Read", file_path="link"), reply)
    desk = await session()
    await desk.prompt("go")
    question = await desk.next("question")
    reply.release()
    assert CANARY in (await desk.next("prompt"))["text"]
    if is_denied:
        deny_and_retarget(project)
    await desk.answer(question, "yes")
    await desk.next("turn_end")
    assert (CANARY in cast.heard("lead")) != is_denied


@pytest.mark.parametrize("how", READS)
async def test_the_history_does_not_give_back_what_is_now_denied(project, model, session, how):
    tool, arguments = READS[how]
    model.will(calls(tool, **arguments), use("SearchHistory", query="7f3a"), says("Done."))
    desk = await session()
    await finish(desk)
    assert CANARY in desk.results[1]
    deny_and_retarget(project)
    model.will(use("SearchHistory", query="7f3a"))
    await finish(desk)
    assert desk.results[2] == "Nothing was found."


async def test_the_saved_copy_of_a_long_result_is_denied_with_its_source(project, model, session):
    project.write("private/notes.txt", "padding\n" * 3000 + f"{CANARY}\n" + "padding\n" * 3000)
    model.will(calls("Bash", command="cat link"))
    desk = await session(options={"allowed_tools": ["Bash"]}, env=with_ripgrep(project))
    await finish(desk)
    copy = re.search(r"is in (\S+),", desk.results[0])[1]

    async def read_copy():
        search = calls("Grep", pattern="canary", path=copy, output_mode="content")
        model.will(calls("Read", file_path=copy, offset=3001, limit=1), search, calls("Bash", command=f"grep c {copy}"))
        await finish(desk)
        return [CANARY in result for result in desk.results[-3:]]

    assert await read_copy() == [True] * 3
    deny_and_retarget(project)
    assert await read_copy() == [False] * 3


async def test_a_running_jobs_output_is_withheld_once_a_rule_denies_its_file(project, model, session):
    model.will(calls("Bash", command="cat link; touch done", run_in_background=True))
    desk = await session(options={"allowed_tools": ["Bash"]})
    await finish(desk)
    await until((project.root / "done").exists)
    deny_and_retarget(project)
    model.will(calls("TaskOutput", task_id=re.search(r"task (\w+)", desk.results[0])[1]))
    await finish(desk)
    assert "its result is withheld" in desk.results[1]
    assert CANARY not in model.transcript


@pytest.mark.parametrize("is_denied", [False, True])
async def test_a_cached_skill_is_judged_by_the_file_that_it_was_read_from(project, model, session, is_denied):
    project.write("private/skill.md", f"---\ndescription: Look\n---\n{CANARY}\n")
    project.write("other.md", "---\ndescription: Look\n---\nOther\n")
    link = project.write(".claude/skills/look/SKILL.md", "")
    link.unlink()
    link.symlink_to(project.root / "private/skill.md")

    def meanwhile(_):
        link.unlink()
        link.symlink_to(project.root / "other.md")
        if is_denied:
            project.deny("Read(/private/**)")
        return calls("Skill", skill="look")

    model.will(meanwhile)
    await finish(await session(options={"allowed_tools": ["Skill"]}))
    assert (CANARY in model.transcript) != is_denied


@pytest.mark.parametrize("is_ignored", [False, True])
async def test_an_ignore_file_keeps_a_file_out_of_all_that_the_model_is_told_unasked(
    project, model, session, is_ignored
):
    project.write("CLAUDE.md", f"{HARMLESS} @private/imported.md\n")
    project.write("private/imported.md", "word-import\n")
    project.write("private/mentioned.txt", "word-mention\n")
    project.write(".claude/rules/private.md", "word-rule\n")
    project.write(".pillion/reminders/private.md", "---\ntool: Read\n---\nword-reminder\n")
    project.write(".claude/agents/private.md", "---\nname: critic\ndescription: word-agent\n---\nJudge.\n")
    project.write(".claude/commands/private.md", "---\ndescription: word-skill\n---\nSee @private/mentioned.txt\n")
    project.commit()
    project.write("private/word-status.txt", "")
    project.write(".aiignore", "private/\nprivate.md\n" if is_ignored else "")
    model.will(calls("Read", file_path="private/notes.txt"))
    await finish(await session(), "/private")
    everything = {"import", "mention", "rule", "reminder", "agent", "skill", "status"}
    assert set(re.findall(r"word-(\w+)", model.transcript)) == (set() if is_ignored else everything)
    assert HARMLESS in model.transcript
    assert CANARY in model.transcript, "a file that is asked for by name is still given"


async def test_a_rule_that_comes_during_a_worktrees_handover_stops_it(project, model, session):
    project.commit()
    model.will(
        use("EnterWorktree", name="copy"),
        calls("Bash", command="echo changed >> private/notes.txt"),
        use("ExitWorktree", action="keep"),
    )
    desk = await session(options={"allowed_tools": ["Bash"]})
    await desk.prompt("go")
    review = (await desk.next("question"))["review"]
    viewer = await Device.pair(project, "--view-only")
    assert CANARY in json.dumps(await viewer.call("reviews/show", id=review))
    deny_and_retarget(project)
    assert CANARY not in json.dumps(await viewer.call("reviews/show", id=review))
    await desk.call("reviews/answer", id=review, choice="accept")
    await desk.next("turn_end")
    assert project.read("private/notes.txt") == f"{CANARY}\n"
    assert CANARY not in model.transcript


async def test_a_hook_does_not_get_output_whose_file_was_denied_while_the_command_ran(project, model, session):
    hook = {"hooks": [{"type": "command", "command": "cat >> heard.txt"}]}
    hooks = {"PostToolUse": [hook], "PostToolUseFailure": [hook], "PostToolBatch": [hook]}
    project.write(".claude/settings.local.json", json.dumps({"hooks": hooks}))
    await project.do("trust")
    desk = await session(options={"allowed_tools": ["Bash"]})
    model.will(calls("Bash", command="cat link"))
    await finish(desk)
    assert CANARY in project.read("heard.txt")

    project.write("heard.txt", "")
    model.will(calls("Bash", command="cat link; touch begun; until test -e go; do sleep 0.01; done"))
    await desk.prompt("again")
    await until((project.root / "begun").exists)
    deny_and_retarget(project)
    project.write("go", "")
    desk.mark = len(desk.events)
    await desk.next("turn_end")
    assert "its result is withheld" in project.read("heard.txt")
    assert CANARY not in project.read("heard.txt")
