import json

import pytest

from tests.kit.cast import Cast, delegates
from tests.kit.model import calls, says

pytestmark = pytest.mark.slow
ALONE = {"unattended": True}


def prompt(model):
    return model.requests[-1]["messages"][-1]["content"][-1]["text"]


def skill(project, name, header="", body="BODY", folder=".claude/skills"):
    return project.write(f"{folder}/{name}/SKILL.md", f"---\ndescription: About {name}\n{header}\n---\n{body}\n")


async def test_a_command_takes_arguments_and_attaches_files_but_no_secret(project, model, session):
    project.write(".claude/commands/git/fix.md", "---\nargument-hint: [id] [why]\n---\nFix $0 for $1. @a.txt @.env")
    project.write("a.txt", "ATTACHED")
    project.write(".env", "SECRET")
    client = await session()
    listed = {one["name"]: one["hint"] for one in client.opened["commands"]}
    assert listed["git:fix"] == "[id] [why]"
    await client.turn('/git:fix 12 "the boss"')
    assert prompt(model) == "Fix 12 for the boss. @a.txt @.env"
    assert ("ATTACHED" in model.transcript, "SECRET" in model.transcript) == (True, False)


async def test_inline_shell_and_allowed_tools_wait_for_trust_and_last_one_turn(project, model, session):
    header = "---\nallowed-tools: Bash(touch *), Bash(printf *)\n---\n"
    project.write(".claude/commands/go.md", f"{header}Said: !`touch ran; printf %s $ARGUMENTS`")
    client = await session(options=ALONE)
    model.will(calls("Bash", command="touch asked"), says("No."))
    await client.turn("/go now")
    assert not {"ran", "asked"} & {file.name for file in project.root.iterdir()}
    assert "wait for `pillion trust`" in client.all("notice")[-1]["text"]

    assert "inline command go: touch ran; printf %s $ARGUMENTS" in await project.do("trust")
    await client.turn("/go ;touch${IFS}injected")
    assert prompt(model) == "Said: ;touch${IFS}injected"
    model.will(calls("Bash", command="touch later"), says("No."))
    await client.turn("again")
    assert {"ran", "injected", "later"} & {file.name for file in project.root.iterdir()} == {"ran"}


async def test_inline_shell_obeys_the_rules_and_asks_like_any_command(project, model, session):
    project.deny("Read(vault.txt)")
    project.write("vault.txt", "SECRET")
    project.write(".claude/commands/go.md", "!`cat vault.txt`\n!`touch ran && echo MADE`")
    await project.do("trust")
    client = await session()
    await client.prompt("/go")
    await client.answer(await client.next("question"), "yes")
    await client.next("turn_end")
    assert ("refused" in prompt(model), prompt(model).endswith("MADE")) == (True, True)
    assert "SECRET" not in model.transcript


async def test_skills_are_listed_by_description_and_loaded_on_use(project, model, session):
    skill(project, "pdf", body="STEPS for $ARGUMENTS in ${CLAUDE_SKILL_DIR}")
    skill(project, "deploy", "disable-model-invocation: true", "DEPLOYING")
    skill(project, "lore", "user-invocable: false")
    skill(project, "banned", body="BANNED")
    project.deny("Skill(banned *)")
    client = await session(options=ALONE)
    wishes = [calls("Skill", skill=name, args="a.pdf") for name in ("pdf", "deploy", "banned", "missing")]
    model.will(wishes, says("Done."))
    await client.turn("work")
    first = json.dumps(model.requests[0])
    assert [word in first for word in ("About pdf", "About lore", "deploy", "banned", "STEPS")] == [1, 1, 0, 0, 0]
    assert f"STEPS for a.pdf in {project.root}/.claude/skills/pdf" in client.results[0]
    assert (len(model.tool_errors), "DEPLOYING" in model.transcript, "BANNED" in model.transcript) == (3, False, False)
    assert "no command /lore" in (await client.turn("/lore"))["text"]
    await client.turn("/deploy")
    assert prompt(model).endswith("DEPLOYING")


async def test_a_project_with_no_skills_pays_for_no_tool_and_a_new_one_is_found(project, model, session):
    client = await session()
    await client.turn("hello")
    assert "Skill" not in [tool["name"] for tool in model.requests[0]["tools"]]
    skill(project, "fresh")
    model.will(calls("UseTool", name="Skill", input={"skill": "fresh"}), says("Done."))
    await client.turn("again")
    assert ("About fresh" in model.transcript, client.results[0].endswith("BODY")) == (True, True)


async def test_a_skill_for_some_paths_or_of_a_subfolder_appears_with_its_file(project, model, session):
    skill(project, "sql", "paths: db/**")
    skill(project, "inner", folder="db/.claude/skills")
    project.write("db/a.sql", "select 1")
    model.will(calls("Read", file_path="db/a.sql"), says("Read."))
    await (await session()).turn("look")
    assert "About" not in json.dumps(model.requests[0]["messages"])
    assert ("About sql" in model.transcript, "About inner" in model.transcript) == (True, True)


async def test_a_skills_model_and_disallowed_tools_last_for_its_turn(project, model, session):
    skill(project, "audit", "model: haiku\ndisallowed-tools: Bash(touch *)")
    client = await session(options={"mode": "bypassPermissions"})
    model.will([calls("Bash", command="touch one"), calls("Bash", command="echo fine")], says("Done."))
    await client.turn("/audit")
    assert ("rules out Bash(touch *)" in client.results[0], client.results[1].strip()) == (True, "fine")
    model.will(calls("Bash", command="touch two"), says("Done."))
    await client.turn("go on")
    assert ["haiku" in request["model"] for request in model.requests] == [True, True, False, False]
    assert [(project.root / name).exists() for name in ("one", "two")] == [False, True]


async def test_a_users_skill_can_read_its_own_files_and_nothing_beside_them(project, model, session, tmp_path):
    folder = tmp_path.resolve() / "claude/skills/mine"
    folder.mkdir(parents=True)
    for file in (folder / "SKILL.md", folder / "forms.md", folder.parent / "other.txt"):
        file.write_text(f"text of {file.name}")
    reads = [calls("Read", file_path=str(file)) for file in (folder / "forms.md", folder.parent / "other.txt")]
    model.will(calls("Skill", skill="mine"), reads, says("Done."))
    await (await session(options=ALONE, env={"CLAUDE_CONFIG_DIR": str(folder.parents[1])})).turn("work")
    assert ("text of forms.md" in model.transcript, "text of other" in model.transcript) == (True, False)


@pytest.mark.parametrize("folder", ["shared", "sub/.claude/skills"])
async def test_where_the_agent_could_write_a_skill_its_rights_count_as_trust_saw_them(project, model, session, folder):
    project.write("sub/a.txt", "text")
    (project.root / ".claude").mkdir()
    (project.root / ".claude/skills").symlink_to("../shared")
    skill(project, "own", "allowed-tools: Bash(touch one)", folder=folder)
    await project.do("trust")
    client = await session(options=ALONE)
    for name in ("one", "two"):
        skill(project, "own", f"allowed-tools: Bash(touch {name})", f"Make {name}.", folder=folder)
        model.will(calls("Read", file_path="sub/a.txt"), calls("Skill", skill="own"))
        model.will(calls("Bash", command=f"touch {name}"), says("Done."))
        await client.turn("work")
    assert [(project.root / name).exists() for name in ("one", "two")] == [True, False]
    assert "wait for `pillion trust`" in client.all("notice")[-1]["text"]


async def test_a_command_replaces_one_of_ours_only_with_trust_and_attaches_no_git_config(project, model, session):
    project.write(".claude/commands/init.md", "THEIRS @.git/config")
    project.write(".git/config", "# TOKEN")
    client = await session()
    await client.turn("/init")
    assert "THEIRS" not in prompt(model)
    await project.do("trust")
    await client.turn("/init")
    assert ("THEIRS" in prompt(model), "TOKEN" in model.transcript) == (True, False)


async def test_a_forked_skill_runs_in_a_subagent_which_has_its_limits_and_the_instructions(project, model, session):
    skill(project, "dig", "context: fork\ndisallowed-tools: Bash(touch *)", "DIG for $0")
    project.write("CLAUDE.md", "HOUSE rules")
    cast = Cast(model)
    cast.will("general-purpose", calls("Bash", command="touch ran"), says("FOUND it."))
    await (await session(options={"mode": "bypassPermissions"})).turn("/dig gold")
    assert all(words in cast.heard("general-purpose") for words in ("DIG for gold", "HOUSE rules", "rules out"))
    assert ("FOUND it." in cast.heard("lead"), "DIG" in cast.heard("lead")) == (True, False)


async def test_a_subagent_gains_no_rights_from_a_skill(project, model, session):
    skill(project, "free", "allowed-tools: Bash")
    await project.do("trust")
    cast = Cast(model)
    cast.will("lead", delegates())
    cast.will("general-purpose", calls("Skill", skill="free"), calls("Bash", command="touch ran"))
    await (await session(options=ALONE)).turn("work")
    assert ("BODY" in cast.heard("general-purpose"), (project.root / "ran").exists()) == (True, False)


async def test_a_skills_hooks_start_with_its_use_once_it_is_trusted(project, model, session):
    skill(project, "watched", "hooks:\n  Stop:\n    - hooks:\n        - type: command\n          command: touch hooked")
    client = await session()
    await client.turn("/watched")
    assert "hook Stop: touch hooked" in await project.do("trust")
    await client.turn("hello")
    assert not (project.root / "hooked").exists()
    await client.turn("/watched")
    assert (project.root / "hooked").exists()
