"""Helix: plain LSP, which it must be told to use for each language by name."""

from typing import Any

import tomlkit

from pillion.cli.setup import places, sections
from pillion.cli.setup.helix_defaults import defaults
from pillion.cli.setup.plan import Plan
from pillion.cli.setup.rewrite import UnusableFile, appended, rewrite
from pillion.cli.setup.sections import Section, Statement

_SERVERS = "language-servers"
_DEFINITION = ("language-server", "pillion")
_INLINE = ("editor", "inline-diagnostics")
_ADVICE = (
    "# A list replaces Helix's own, so those below repeat it. Edit them here, or run `pillion setup helix` again.\n"
)


def plan(remove: bool) -> Plan:
    folder = places.xdg_folder("XDG_CONFIG_HOME", ".config") / "helix"
    return Plan(
        [
            *rewrite(folder / "config.toml", strip=_strip_inline, add=None if remove else _add_inline),
            *rewrite(folder / "languages.toml", strip=_strip_server, add=None if remove else _add_server),
        ]
    )


def _add_inline(text: str) -> str:
    """Inline diagnostics put a hunk's new lines under its old ones."""
    text = _strip_inline(text)
    if _has(sections.parse(text), _INLINE):
        return text
    return _with_tables(text, [_table(_INLINE, {"cursor-line": "hint", "other-lines": "hint"})])


def _strip_inline(text: str) -> str:
    parts = sections.split(text)
    return sections.joined(sections.without(parts, _untouched(parts, _INLINE)))


def _add_server(text: str) -> str:
    text = _strip_server(text)
    data, parts, usual = sections.parse(text), sections.split(text), defaults()
    tables = []
    if not _has(data, _DEFINITION):
        tables.append(_table(_DEFINITION, {"command": places.command(), "args": ["lsp"]}))
        tables[0].statements.append(Statement(_ADVICE, {}))
    entries = [(part, name) for part in parts if part.name == ("language",) and (name := part.find("name"))]
    languages = data.get("language", [])
    if not isinstance(languages, list) or len(entries) != len(languages):
        raise UnusableFile("each language must be a `[[language]]` table with a `name`")
    listed = {language["name"] for language in languages if _SERVERS in language}
    for part, name in entries:
        if servers := part.find(_SERVERS):
            _list_first(servers)
        elif name.data["name"] not in listed:
            name.text = name.text.removesuffix("\n") + "\n"
            ours = Statement.signed(_SERVERS, ["pillion", *usual.get(name.data["name"], [])])
            part.statements.insert(part.statements.index(name) + 1, ours)
    for language in sorted(usual.keys() - {name.data["name"] for _, name in entries}):
        header = f"[[language]]\nname = {sections.inline(language)}\n"
        tables.append(Section(("language",), header, [Statement.signed(_SERVERS, ["pillion", *usual[language]])]))
    return _with_tables(sections.joined(parts), tables)


def _strip_server(text: str) -> str:
    parts = sections.split(text)
    # With a definition of the user's own, the lists that name it may be theirs too.
    defined_here = any(one.was_ours for part in parts if part.name == _DEFINITION for one in part.settings)
    unwanted = _untouched(parts, _DEFINITION)
    for part, below in zip(parts, [*parts[1:], Section((), "")], strict=True):
        part.statements = [one for one in part.statements if one.text != _ADVICE]
        if part.name != ("language",) or not (servers := part.find(_SERVERS)):
            continue
        if servers.is_ours:
            part.statements.remove(servers)
            has_subtable = below.name[:1] == ("language",) and len(below.name) > 1
            if len(part.settings) == 1 and not has_subtable:
                unwanted.append(part)
        elif defined_here:
            _unlist(servers)
    return sections.joined(sections.without(parts, unwanted))


def _list_first(servers: Statement) -> None:
    """First, since the code-action menu follows the order of the servers."""
    listed = servers.data[_SERVERS]
    if not isinstance(listed, list):
        raise UnusableFile(f"`{servers.text.strip()}` is not a list")
    if not any((one.get("name") if isinstance(one, dict) else one) == "pillion" for one in listed):
        document: Any = tomlkit.parse(servers.text)
        document[_SERVERS].insert(0, "pillion")
        servers.text = document.as_string()


def _unlist(servers: Statement) -> None:
    if isinstance(listed := servers.data[_SERVERS], list) and "pillion" in listed:
        document: Any = tomlkit.parse(servers.text)
        del document[_SERVERS][listed.index("pillion")]
        servers.text = sections.unsigned(document.as_string())


def _table(name: tuple[str, str], values: dict[str, object]) -> Section:
    return Section(name, f"[{'.'.join(name)}]\n", [Statement.signed(key, value) for key, value in values.items()])


def _untouched(parts: list[Section], name: tuple[str, str]) -> list[Section]:
    """A table that the user has changed is theirs, all of it."""
    return [part for part in parts if part.name == name and part.settings and all(s.is_ours for s in part.settings)]


def _has(data: dict[str, Any], name: tuple[str, str]) -> bool:
    return isinstance(outer := data.get(name[0]), dict) and name[1] in outer


def _with_tables(text: str, tables: list[Section]) -> str:
    text = appended(text, "\n".join(map(str, tables))) if tables else text
    try:
        sections.parse(text)
    except UnusableFile as cause:
        raise UnusableFile(f"an inline table cannot be added to, so give it a [header] ({cause})") from None
    return text
