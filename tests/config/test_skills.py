import pytest

from pillion.config.agents import agent_types
from pillion.config.skills import listing, skills
from pillion.config.template import Template
from pillion.errors import PillionError


@pytest.mark.parametrize(
    ("body", "arguments", "filled"),
    [
        ("Fix $ARGUMENTS.", "a  b", "Fix a  b."),
        ("$ARGUMENTS[1] then $0, $2", "a 'b c'", "b c then a, $2"),
        ("$who and \\$who", "me", "me and $who"),
        ("It costs $0.25.", "a", "It costs $0.25.\n\nARGUMENTS: a"),
        ("Plan $1", "the cart", "Plan cart\n\nARGUMENTS: the cart"),
        ("$ARGUMENTS", "!`rm x` $0", "!`rm x` $0"),
    ],
)
def test_arguments_find_their_places_and_none_is_lost(body, arguments, filled):
    assert "".join(Template.of(body, ["who"]).filled(arguments, {})) == filled


@pytest.mark.parametrize("command", ["echo $[$0]", "echo $(($0))", "[[ $0 -eq 1 ]]", "a[$0]=1", "echo ${a:$0}"])
def test_an_argument_that_arithmetic_would_run_is_refused(command):
    assert Template.of(f"!`{command}`").filled("2", {})[1].command == command.replace("$0", "2")
    with pytest.raises(PillionError, match="no safe place"):
        Template.of(f"!`{command}`").filled("a[$(date)]", {})


def test_the_users_skill_beats_the_projects_which_beats_a_command_and_an_archived_copy(setup):
    names = ["~/.claude/skills/x/SKILL.md", ".claude/skills/x/SKILL.md", ".claude/skills/archive/x/SKILL.md"]
    for file in [setup.write(name, "text") for name in (*names, ".claude/commands/x.md")]:
        assert skills(setup.book())[0]["x"].file == file
        file.unlink()


def test_trust_does_not_reach_the_skills_of_a_repository_cloned_inside(setup):
    for folder in ("own", "cloned"):
        setup.write(f"{folder}/.claude/skills/{folder}/SKILL.md", "text")
    setup.write("cloned/.git/HEAD", "")
    found, _ = skills(setup.book(trusted=True), [setup.root / "own/a", setup.root / "cloned/a"])
    assert {name: skill.source.is_trusted for name, skill in found.items()} == {"own": True, "cloned": False}


def test_a_crowded_listing_shortens_the_longest_descriptions_and_keeps_every_name(setup):
    for name, description in (("brief", "Short."), ("wordy", "word " * 200)):
        setup.write(f".claude/commands/{name}.md", f"---\ndescription: {description}\n---\ntext")
    offered = list(skills(setup.book())[0].values())
    assert listing(offered, 50) == "- brief: Short.\n- wordy: word word word word wor…"
    assert listing(offered, 20) == "brief, wordy"


def test_an_agents_tools_may_have_their_old_names(setup):
    setup.write(".claude/agents/a.md", "---\nname: a\ndescription: b\ntools: Task, MultiEdit, Edit, KillBash\n---\nc")
    assert agent_types(setup.book())[0]["a"].tools == ("Agent", "Edit", "TaskStop")
