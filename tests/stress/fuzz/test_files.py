"""What people write: settings, rules, frontmatter and patches. Each is read, or refused with its cause."""

import contextlib
import difflib
import json
import re
from pathlib import Path

import pytest
import yaml

from pillion.cli.inventory import book_for, findings
from pillion.config.frontmatter import BadPage, parse
from pillion.config.inventory import survey
from pillion.errors import PillionError
from pillion.policy.calls import Call, Decision, Effect, Mode
from pillion.policy.paths.access import literal
from pillion.policy.paths.rules import deciding_rule, parse_path_rules
from pillion.policy.permissions import Grants, Permissions
from pillion.policy.settings import lint
from pillion.policy.settings.files import BrokenSettings, Settings
from pillion.policy.settings.layers import Layer
from pillion.policy.settings.scope import Scope, split_rules
from pillion.text import jsonc, patch
from pillion.text.content import Text
from pillion.text.jsonc_edit import with_member, without_member
from tests.kit.mutants import ODD, as_bytes, garbled, given, misshapen, rounds

pytestmark = pytest.mark.slow
HOOKS = {
    "PreToolUse": [{"matcher": "Edit|W.*", "hooks": [{"command": "sh ./a.sh", "timeout": 5, "if": "Edit(*.py)"}]}],
    "Stop": [{"hooks": [{"type": "http", "url": "http://127.0.0.1:9/a", "headers": {"A": "$B"}}]}],
}
SERVERS = {"mcpServers": {"db": {"command": "db", "args": ["${A:-b}"], "env": {"A": "b"}, "timeout": 5000}}}
SETTINGS = {
    "permissions": {
        "deny": ["Read(./vault/**)", "Bash(rm *)", "Read(!a)"],
        "ask": ["Edit(~/x)"],
        "allow": ["Bash(ls *)", "Edit(/src/**)"],
        "additionalDirectories": ["~/more"],
        "defaultMode": "plan",
    },
    "env": {"A": "b"},
    "hooks": HOOKS,
    "claudeMdExcludes": ["~/**/x.md"],
    "autoMemoryDirectory": "~/notes",
    "sandbox": {"enabled": True, "filesystem": {"allowWrite": ["~/a"]}, "network": {"allowedDomains": ["*.a.test"]}},
} | SERVERS
PAGE = f"""\
---
name: fix
description: >
  Use when: it breaks
tools: [Read, "Bash(git *)"]
allowed-tools: Bash(git *), Edit
arguments: &names [who]
maxTurns: 3
paths:
  - "src/**/*.{{ts,tsx}}"
hooks: {json.dumps(HOOKS)}
---
<!-- note -->
Fix $0 for $who, as @docs/a.md says: !`git log "$ARGUMENTS"`
```!
ls $1
```
"""
PUNCTUATION = [
    *"\"'`{}[](),:#&*!|>-?%@$\\/~.",
    "---\n",
    ": ",
    "- ",
    "*names",
    "//",
    "/*",
    "*/",
    "\\u",
    "\\ud800",
    "1e999",
]


def test_settings_are_read_or_their_line_is_named_and_plain_json_means_what_it_says():
    for chance in rounds(1500):
        with given(garbled(chance, json.dumps(SETTINGS, indent=chance.choice([None, 1])), PUNCTUATION)) as text:
            try:
                Settings.parse("file", as_bytes(text)).where("hooks", "Stop", 0)
            except BrokenSettings as error:
                line = re.match(r"cannot read file, line (\d+): ", str(error))
                assert 1 <= int(line[1]) <= text.count("\n") + 1
            with contextlib.suppress(json.JSONDecodeError):
                json.loads(text)
                assert jsonc.blanked(text) == text


def test_no_settings_and_no_page_breaks_the_rest_of_a_setup_or_lifts_a_deny_rule(tmp_path):
    root, users = tmp_path.resolve() / "app", Path.home() / ".claude"

    def write(file, text):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(as_bytes(text))

    write(root / ".pillion/settings.json", '{"permissions": {"deny": ["Read(./kept)"]}}')
    write(root / ".claude/commands/sound.md", "Sound.")
    pages = ["CLAUDE.md", ".claude/rules/a.md", ".claude/agents/a.md", ".claude/skills/a/SKILL.md"]
    for chance in rounds(60):
        with given(
            [misshapen(chance, SETTINGS), misshapen(chance, SERVERS), garbled(chance, PAGE, PUNCTUATION)]
        ) as case:
            write(users / "settings.json", json.dumps(case[0]))
            write(root / ".mcp.json", json.dumps(case[1]))
            for name in (*pages, ".pillion/reminders/a.md"):
                write(root / name, case[2])
            permissions = Permissions(root, Scope(root, users), Grants())
            for call in (Call("Read", Effect.READS, root / "kept"), Call("Bash", Effect.RUNS, command="cat kept")):
                assert permissions.decide(call, Mode.BYPASS).decision is Decision.DENY
            permissions.default_mode()
            assert all("\0" not in value for value in permissions.variables().values())
            with contextlib.suppress(BrokenSettings):
                items = survey(book_for(root, trusted=chance.random() < 0.5), [root])
                assert "sound" in [item.name for item in items]
                assert list(findings(items, root))


def test_a_rule_denies_at_least_what_it_would_allow_and_a_literal_one_just_its_file():
    names = ["a", "A", "b.c", ".d", "[a]", "a*", "a b", "{a,b}", "é", "!a", "(a)", "a?", "#a", "a ", "a\\"]
    tokens = [*names, *"*?[]{},!^-\\/~.()", "**", "**/", "/**", "../", "[:alpha:]", "[z-a]", "//"]
    layer = Layer(Path("x"), (Path("/nowhere"),), (Path("/nowhere"),))
    for chance in rounds(2000):
        path = "/".join(chance.choices(names, k=chance.randint(1, 3)))
        with given((f"Read({garbled(chance, path, tokens)})", path)) as (rule, _):
            allowing, denying = (parse_path_rules([rule], "Read", allowing=one) for one in (True, False))
            assert deciding_rule(denying, path) or not deciding_rule(allowing, path)
            list(lint.dead_rules(layer, Settings.denying("file", [rule])))
            split_rules([rule])
            exact = parse_path_rules([f"Read(/{literal(path)})"], "Read", allowing=True)
            other = "/".join(chance.choices(names, k=path.count("/") + 1))
            assert (bool(deciding_rule(exact, path)), bool(deciding_rule(exact, other))) == (True, other == path)


def test_frontmatter_is_read_or_its_line_is_named():
    for chance in rounds(1500):
        with given(garbled(chance, PAGE, PUNCTUATION)) as text:
            try:
                page = parse(text)
                for key in page.fields:
                    page.text(key)
                    page.names(key)
            except BadPage as error:
                assert 1 <= error.line <= text.count("\n") + 1  # noqa: PT017


def test_frontmatter_that_a_yaml_library_wrote_means_what_that_library_reads():
    def words(chance):
        return (
            garbled(chance, "some words", PUNCTUATION).replace("\udc80", "").replace("\xa0", "")
        )  # It is an indent here.

    for chance in rounds(500):
        with given({"description": words(chance), "paths": [words(chance)], "hooks": {"a": words(chance)}}) as fields:
            style = {"allow_unicode": chance.random() < 0.5, "default_style": chance.choice([None, '"', "|"])}
            header = yaml.safe_dump(fields, **style).removesuffix("...\n") + "\n"
            page, fields = parse(f"---\n{header}---\nbody"), yaml.safe_load(header)
            assert ({key: page.value(key) for key in page.fields}, page.body) == (fields, "body")


def lines_of(chance):
    pool = [
        "a\n",
        "b\n",
        "\n",
        "-- a\n",
        "++ b\n",
        "@@ -1 +1 @@\n",
        "\\ c\n",
        "d\r\n",
        *(f"x{odd}y\n" for odd in ODD[4:]),
    ]
    lines = chance.choices(pool, k=chance.randint(0, 12))
    return [*lines, "end"] if chance.random() < 0.3 else lines


def diff_of(chance, old, new):
    lines = difflib.unified_diff(old, new, "a/f", "b/f", n=chance.choice([0, 1, 3]))
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def test_a_patch_gives_the_file_that_it_was_made_from_and_a_spoilt_one_a_reason():
    tokens = [
        "@@ -0,0 +1 @@\n",
        "--- /dev/null\n",
        "+++ /dev/null\n",
        'diff --git "a/\\',
        "new file mode 1\n",
        *'+-\\"9,',
    ]
    for chance in rounds(1500):
        old, new = lines_of(chance), lines_of(chance)
        if not (diff := diff_of(chance, old, new)):
            continue
        with given((old, diff)):
            [file] = patch.parse(diff)
            assert file.applied_to(Text("".join(old))).raw == "".join(new)
        with given((old, spoilt := garbled(chance, diff, tokens))), contextlib.suppress(PillionError):
            for file in patch.parse(spoilt):
                file.applied_to(chance.choice([None, Text("".join(old))]))


def test_adding_a_server_to_a_file_and_removing_it_changes_nothing_else():
    remarks = ["// a, }\n", "/* { */", "/*\n*/", " ", "\n", "\t"]
    for chance in rounds(500):
        before = {"mcpServers": {name: {"x": "}"} for name in chance.sample("abc", chance.randint(0, 3))}, "z": []}
        tokens = re.findall(r'"[^"]*"|\S', json.dumps(before).replace("}}", chance.choice(["}}", "},}"])))
        with given("".join(one + chance.choice(["", "", *remarks]) for one in tokens)) as text:
            added = with_member(text, ["mcpServers", "new"], 1)
            assert jsonc.loads(added) == before | {"mcpServers": before["mcpServers"] | {"new": 1}}
            gone = chance.choice(["new", *before["mcpServers"]])
            left = {name: value for name, value in jsonc.loads(added)["mcpServers"].items() if name != gone}
            assert jsonc.loads(without_member(added, ["mcpServers", gone])) == before | {"mcpServers": left}
