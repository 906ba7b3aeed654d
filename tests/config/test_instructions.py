import json
from argparse import Namespace

import pytest

from pillion.cli.commands.trust import trust
from pillion.config.instructions import instructions
from pillion.config.memory import notes
from pillion.config.prose import Prose
from pillion.policy.settings import layers
from pillion.store.secrets import login_file


def texts(setup, *visited, trusted=None):
    found, _ = instructions(setup.book(trusted=trusted), [setup.root / name for name in visited])
    return [text for one in found for _, text in one.texts]


def remarks(setup):
    return [item.sentence(setup.root) for item in instructions(setup.book())[1] if item.remark]


def test_the_widest_come_first_and_the_nearest_last(setup, monkeypatch):
    monkeypatch.setattr(layers, "MANAGED_FOLDER", setup.home / "managed")
    names = [
        "~/managed/CLAUDE.md", "~/.claude/CLAUDE.md", "~/.claude/rules/a.md", "../CLAUDE.md", "CLAUDE.md",
        ".claude/CLAUDE.md", ".claude/rules/deep/b.md", "CLAUDE.local.md", "api/CLAUDE.md", "api/v1/CLAUDE.md",
    ]  # fmt: skip
    for name in (*names, "web/CLAUDE.md", "node_modules/x/CLAUDE.md"):
        setup.write(name, name)
    assert texts(setup, "api/v1/a.py", "node_modules/x/a.js") == names
    monkeypatch.chdir(setup.root / "api")
    assert texts(setup) == names[:-1]


def test_agents_md_counts_where_the_project_has_no_claude_md(setup):
    for name in ("~/.claude/CLAUDE.md", "AGENTS.md", "api/AGENTS.md"):
        setup.write(name, name)
    assert texts(setup, "api/a.py") == ["~/.claude/CLAUDE.md", "AGENTS.md", "api/AGENTS.md"]
    setup.write("CLAUDE.md", "own")
    assert texts(setup, "api/a.py")[1:] == ["own"]
    assert "AGENTS.md is not used" in remarks(setup)[0]
    (setup.root / "CLAUDE.md").unlink()
    (setup.root / "CLAUDE.md").symlink_to("AGENTS.md")
    assert (texts(setup)[1:], remarks(setup)) == (["AGENTS.md"], [])


@pytest.mark.parametrize(
    ("text", "imports"),
    [
        ("See @a.md and\n- **@b/c.md**", [("a.md", 1), ("b/c.md**", 2)]),
        (r"@my\ notes.md#top", [("my notes.md", 1)]),
        ("me@a.md `@b.md` ``x ` @c.md``", []),
        ("a stray ` @a.md", [("a.md", 1)]),
        ("````md\n```\n@a.md\n```\n````\n@b.md", [("b.md", 6)]),
        ("1. ~~~\n   @a.md\n   ~~~\n```x``` @b.md", [("b.md", 4)]),
        ("<!--\n@a.md\n-->\n@b.md", [("b.md", 4)]),
    ],
)
def test_imports_are_inert_in_code_and_comments(text, imports):
    assert list(Prose.of(text).imports) == imports


def test_comments_go_unless_they_are_code_or_never_end():
    assert (
        Prose.of("a\n<!-- one\ntwo --> b\n```\n<!-- c -->\n```\n<!-- d").text == "a\n b\n```\n<!-- c -->\n```\n<!-- d"
    )


def test_a_cycle_a_missing_file_and_a_fifth_hop_name_their_line(setup):
    setup.write("CLAUDE.md", "@types/node and @alice\n@gone.md\n@docs/1.md")
    for number in range(1, 6):
        setup.write(f"docs/{number}.md", f"@{number + 1}.md" + "\n@../CLAUDE.md" * (number == 1))
    assert len(texts(setup)) == 5
    assert remarks(setup) == [
        "CLAUDE.md:2: skipped import @gone.md: there is no such file.",
        "docs/4.md:1: skipped import @5.md: imports go at most 4 deep.",
        "docs/1.md:2: skipped import @../CLAUDE.md: it closes a cycle: CLAUDE.md → 1.md → CLAUDE.md.",
    ]


def test_a_repository_reaches_only_the_outside_files_that_trust_showed_and_never_a_secret(setup, capsys):
    secrets = ["~/.ssh/config", "~/.claude/ide/1.lock", f"~/{login_file().relative_to(setup.home)}"]
    for name in (*secrets, "~/more.md", "~/later.md"):
        setup.write(name, name)
    setup.write("CLAUDE.md", " ".join(f"@{name}" for name in ("~/notes.md", "link.md", *secrets)))
    setup.write("~/notes.md", "@more.md")
    (setup.root / "link.md").symlink_to(setup.write("~/linked.md", "linked"))
    assert texts(setup)[1:] == []
    trust(Namespace(dir=setup.root, revoke=False))
    assert "~/more.md is outside the workspace" in capsys.readouterr().out
    setup.write("CLAUDE.local.md", "@~/later.md")
    assert texts(setup)[1:] == ["@more.md", "~/more.md", "linked", "@~/later.md"]
    setup.write(".claude/settings.json", '{"permissions": {"blockReadsOutsideWorkingDirectories": true}}')
    assert texts(setup)[1:] == ["@~/later.md"]


def test_an_import_obeys_ask_rules_and_the_users_file_lends_the_workspace_no_reach(setup):
    setup.write(".claude/settings.json", '{"permissions": {"ask": ["Read(asked.txt)"]}}')
    setup.write("~/.claude/CLAUDE.md", f"@{setup.root}/notes.md")
    setup.write("notes.md", "@asked.txt @~/private.txt")
    for name in ("asked.txt", "~/private.txt"):
        setup.write(name, "secret")
    assert texts(setup, trusted=True)[1:] == ["@asked.txt @~/private.txt"]


def test_an_untrusted_repository_can_exclude_only_its_own_files(setup):
    for name in ("~/.claude/CLAUDE.md", "CLAUDE.md"):
        setup.write(name, name)
    setup.write(".claude/settings.json", json.dumps({"claudeMdExcludes": ["**/CLAUDE.md"]}))
    assert (texts(setup), texts(setup, trusted=True)) == (["~/.claude/CLAUDE.md"], [])


def test_a_rule_waits_for_its_paths_and_a_bad_one_drops_only_itself(setup):
    setup.write(".claude/rules/top.md", "---\npaths:\n  - '*.md'\n---\ntop")
    setup.write(".claude/rules/bad.md", "---\ndescription: x\npaths: [a\n---\nbad")
    assert (texts(setup, "docs/a.md"), texts(setup, "a.md")) == ([], ["top"])
    assert remarks(setup)[0].startswith(".claude/rules/bad.md:3: skipped")


def test_memory_is_cut_at_25_kb_between_lines_and_only_the_user_can_move_it(setup):
    setup.write(".claude/settings.json", json.dumps({"autoMemoryDirectory": str(setup.root)}))
    setup.write("~/.claude/settings.json", '{"autoMemoryDirectory": "~/notes"}')
    file = setup.write("~/notes/MEMORY.md", ("é" * 500 + "\n") * 30)
    found, items = notes(setup.book(trusted=True))
    assert (found.file, found.text.split("\n")) == (file, ["é" * 500] * 25)
    assert "after line 25 of 30" in found.cut
    assert "only your own settings" in items[0].remark


def test_a_worktree_shares_memory_with_its_checkout_and_a_pretender_does_not(setup):
    own, main = notes(setup.book())[0].file, setup.root
    setup.write(".git/worktrees/w/commondir", "../..")
    setup.write(".git/worktrees/w/gitdir", f"{main}/w/.git\n")
    for name, is_shared in (("w", True), ("pretender", False)):
        setup.root = main / name
        setup.write(".git", f"gitdir: {main}/.git/worktrees/w\n")
        assert (notes(setup.book())[0].file == own) == is_shared
