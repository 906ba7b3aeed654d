import json

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _a_teams_setup(project):
    hook = [{"hooks": [{"type": "command", "command": "make lint"}]}]
    missing = [{"hooks": [{"type": "command", "command": "./gone.sh"}]}]
    settings = {
        "permissions": {"allow": ["Bash(make *)"], "defaultMode": "acceptEdits"},
        "hooks": {"Stop": hook, "OnSave": hook, "PreToolUse": missing},
        "statusLine": {},
        "modle": "opus",
        "deny": ["Read(.env)"],
        "env": {"BASH_ENV": "x.sh", "GH_TOKEN": "secret"},
    }
    lines = ",\n".join(f'"{key}": {json.dumps(value)}' for key, value in settings.items())
    project.write(".claude/settings.json", f"{{\n{lines}\n}}")
    project.write(".mcp.json", json.dumps({"mcpServers": {"db": {"command": "db-server", "args": ["--all"]}}}))
    project.write("CLAUDE.md", "words " * 8000 + "\n@CLAUDE.md\n")
    project.write("api/CLAUDE.md", "More.\n")
    project.write(
        ".claude/skills/pdf/SKILL.md", "\ufeff---\r\ndescription: Use when: PDFs\r\neffort: low\r\n---\r\nGo."
    )
    project.write(".claude/skills/bad/SKILL.md", "---\nname: bad\nuser-invocable: perhaps\n---\nGo.")
    project.write(".claude/commands/go.md", "---\nallowed-tools: Bash(git *)\n---\n!`git log \x1b[2J`")
    project.write(".pillion/reminders/slip.md", "---\ntool: Edti\n---\nText.")
    project.write(".tools/target/.claude/commands/deep.md", "!`make deep`")
    project.write(".claude/commands/clear.md", "Clear.")


async def test_doctor_lists_what_was_loaded_skipped_and_is_not_supported(project):
    report = await project.do("doctor")
    for line in (
        "Instructions: CLAUDE.md, api/CLAUDE.md.",
        "Skills: pdf.",
        "CLAUDE.md: it has grown to 48,011 characters.",
        "CLAUDE.md:2: skipped import @CLAUDE.md: it closes a cycle",
        ".claude/skills/bad/SKILL.md:3: skipped skill bad: `user-invocable` must be true or false.",
        ".claude/skills/pdf/SKILL.md:3: `effort` is not supported.",
        ".claude/commands/clear.md: Pillion has a /clear of its own",
        ".claude/settings.json:3: skipped hook OnSave",
        ".claude/settings.json:3: skipped hook PreToolUse: the script gone.sh does not exist.",
        ".claude/settings.json:4: `statusLine` is not supported.",
        ".claude/settings.json:5: `modle` is not a known key (did you mean `model`?).",
        ".claude/settings.json:6: `deny` counts only inside `permissions`.",
        "wait for trust: allowed tools (go); inline commands (go, deep); hooks (Stop); MCP servers (db); allow rules;",
        "no tool called Edti (did you mean Edit?)",
    ):
        assert line in report


async def test_trust_says_all_that_it_lets_loose_each_time(project):
    said = await project.do("trust")
    for line in ("hook Stop: make lint", "db: db-server --all", "go: git log \\x1b[2J", "allow rules: Bash(make *)"):
        assert line in said
    for line in ("BASH_ENV=x.sh, GH_TOKEN=…", "default mode: acceptEdits", "./gone.sh", "make deep"):
        assert line in said
    assert await project.do("trust") == said
    report = await project.do("doctor")
    assert ("wait for trust" in report, "Hooks: Stop." in report) == (False, True)
