import pytest

from pillion.config.frontmatter import BadPage, parse


def page(header):
    return parse(f"---\n{header}\n---\nbody\n")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: the build fails", "Use when: the build fails"),
        ("Examples:\n<example>one</example>", "Examples:\n<example>one</example>"),
        ("\n  First line.\n  Use it when: asked", "First line.\nUse it when: asked"),
        (">\n  folded\n  text", "folded text"),
        ("|\n\ttabbed", "tabbed"),
        ("[file]", "[file]"),
        ("[file] [line]", "[file] [line]"),
        ('"Quoted" and more', '"Quoted" and more'),
        ("'it's so'", "it's so"),
        ("*bold* claim", "*bold* claim"),
        ("!important thing", "!important thing"),
        ("`code` first", "`code` first"),
        ("1.10", "1.10"),
        ("no", "no"),
        ("plain # comment", "plain"),
    ],
)
def test_text_is_read_as_its_author_meant_it(written, meant):
    found = page(f"name: a\ndescription: {written}\ntools: [Read, Grep]")
    assert (found.text("description"), found.names("tools"), found.body) == (meant, ("Read", "Grep"), "body\n")


@pytest.mark.parametrize(
    "written",
    ["Read, Bash(git log:*)", "Read Bash(git log:*)", "\n- Read\n- Bash(git log:*)", "[Read, 'Bash(git log:*)']"],
)
def test_a_list_of_rules_can_be_written_in_any_way(written):
    assert page(f"tools: {written}").names("tools") == ("Read", "Bash(git log:*)")


def test_globs_need_no_quotes():
    assert page('paths:\n  - **/*.ts\n  - "*.md"').strings("paths") == ("**/*.ts", "*.md")


def test_nested_values_keep_their_types_and_aliases_work():
    found = page("one: &hook {timeout: 30, async: true, command: '7'}\nhooks:\n  Stop: [*hook]")
    assert found.mapping("hooks") == {"Stop": [{"timeout": 30, "async": True, "command": "7"}]}


BOMB = "\n".join(["a0: &a0 [x, x, x, x]", *(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(12))])


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("---\nname: a\nbody", "line 1: the frontmatter has no closing"),
        ("---\nname: a\ntools: [Read, Grep\n---\n", "line 3: a bracket in `tools` is not closed"),
        ('---\nname: "a\n---\n', "line 2: a quote in `name` is not closed"),
        ("\n---\njust words\n---\n", "line 3: `key: value` is expected"),
        ("---\nhooks:\n    a: 1\n  b: 2\n---\n", "line 4: the frontmatter is not valid YAML"),
        (f"---\n{BOMB}\n---\n", "line 7: aliases make the frontmatter longer"),
        (f"---\na: {'[' * 100}{']' * 100}\n---\n", "line 2: the frontmatter is nested more than 20 deep"),
        (f"---\na: {'x' * 70_000}\n---\n", "line 1: the frontmatter is longer than 64 KB"),
    ],
    ids=range(8),
)
def test_bad_frontmatter_names_its_line(text, fault):
    with pytest.raises(BadPage, match=fault):
        parse(text)
