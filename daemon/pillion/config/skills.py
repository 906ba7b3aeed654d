"""Reads the skills in `.claude/skills` and the slash commands in `.claude/commands`."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pillion.config.agents import hooks_of, model_of
from pillion.config.frontmatter import Page
from pillion.config.item import Item, LoadStatus
from pillion.config.loader import Loader, Source
from pillion.config.patterns import Patterns
from pillion.config.template import Shell, Template
from pillion.policy.settings.effective import EffectiveSettings

_KEYS = (
    "name", "description", "when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable",
    "allowed-tools", "disallowed-tools", "model", "context", "agent", "hooks", "paths",
)  # fmt: skip
_UNSUPPORTED = ("effort", "shell", "background")
_BUILT_IN_COMMANDS = ("clear", "compact", "exit", "help", "model", "quit", "resume", "rewind")
_MAX_DESCRIPTION_LENGTH = 1536
_MIN_DESCRIPTION_LENGTH = 20


@dataclass(frozen=True, slots=True)
class Skill:
    """A prompt that the user can invoke as `/name`, or the model through a tool. A slash command is a skill too."""

    name: str
    file: Path
    source: Source
    template: Template
    description: str
    title: str  # Its frontmatter's `name`, which need not be its folder's.
    hint: str  # Its `argument-hint`.
    folder: Path | None  # Where its own files are. A command has none.
    is_for_model: bool
    is_for_user: bool
    allowed_tools: tuple[str, ...]  # As written. These and `hooks` count only if its source is trusted.
    hooks: Mapping[str, object]
    disallowed_tools: tuple[str, ...]
    model: str | None
    agent: str | None  # The type of subagent that is to carry it out.
    paths: Patterns  # If there are any, the model hears of it once it has worked on such a file.

    def variables(self, root: Path, session: str) -> dict[str, str]:
        """Return the values of the `${…}` variables that the skill's text may use."""
        folder = str(self.file.parent)
        return {"CLAUDE_SKILL_DIR": folder, "CLAUDE_PROJECT_DIR": str(root), "CLAUDE_SESSION_ID": session}


def skills(book: EffectiveSettings, visited: Sequence[Path] = ()) -> tuple[dict[str, Skill], list[Item]]:
    """Return the skills by name, and what became of each file. The first of a name hides the rest.

    A subfolder's skills are included once the agent has `visited` a file in it.
    """
    loader = Loader(book)
    found: dict[str, Skill] = {}
    for kind, name, file, source in _files(loader, visited):
        with loader.trying(kind, name, file):
            if first := found.get(name):
                loader.items.append(Item(kind, name, str(file), LoadStatus.HIDDEN, f"{first.file} hides it"))
                continue
            page = loader.page(file, source, kind)
            source, seal = loader.vouched(page, file, source)
            skill = _parse_skill(page, name, file, source, book.root, has_folder=kind == "skill")
            found[name] = skill
            loader.items.append(Item(kind, name, str(file), remark=_warning(skill, page), seal=seal))
            loader.items += [*_items_needing_trust(skill, page), *hooks_of(page, file, source, book)]
            loader.check_keys(page, file, _KEYS, _UNSUPPORTED)
    return found, loader.items


def named(found: Mapping[str, Skill], name: str) -> Skill | None:
    """Look up a skill by its name or, failing that, by its title. A leading slash is ignored."""
    name = name.strip().removeprefix("/")
    if name in found:
        return found[name]
    for skill in found.values():
        if skill.title and skill.title == name:
            return skill
    return None


def listing(offered: Sequence[Skill], room: int) -> str:
    """List skills for the model, one to a line, in about `room` characters.

    The longest descriptions are cut first. If too little of them would be left, only the names are listed.
    """
    labels = [f"- {skill.name} {skill.hint[:80]}" if skill.hint else f"- {skill.name}" for skill in offered]
    room -= sum(len(label) + len(": \n") for label in labels)
    max_length = _description_limit([len(skill.description) for skill in offered], room)
    if max_length < _MIN_DESCRIPTION_LENGTH:
        return ", ".join(skill.name for skill in offered)
    lines = []
    for label, skill in zip(labels, offered, strict=True):
        description = skill.description
        if len(description) > max_length:
            description = f"{description[: max_length - 1]}…"
        lines.append(f"{label}: {description}")
    return "\n".join(lines)


def _description_limit(lengths: Sequence[int], room: int) -> int:
    """Return the length to which descriptions must be cut so that together they fit into `room`."""
    for index, length in enumerate(sorted(lengths)):
        remaining = len(lengths) - index
        if length * remaining > room:
            return room // remaining
        room -= length
    return _MAX_DESCRIPTION_LENGTH


def _files(loader: Loader, visited: Sequence[Path]) -> Iterator[tuple[str, str, Path, Source]]:
    """Yield the kind, name, file and source of each skill and command, in order of precedence."""
    sources = [*loader.managed(), *loader.users(), *loader.projects()]
    yield from _files_of(loader, sources)
    yield from _files_of(loader, [source for folder in loader.below(visited) for source in loader.within(folder)])


def _files_of(loader: Loader, sources: Sequence[Source]) -> Iterator[tuple[str, str, Path, Source]]:
    for source in sources:
        for file in loader.pages(source, "skills", marker="SKILL.md"):
            yield "skill", _command_name(file.parent.name), file, source
    for source in sources:
        for file in loader.pages(source, "commands"):
            parts = file.relative_to(source.folder / "commands").with_suffix("").parts
            if len(parts) > 1 and parts[-1].upper() == "SKILL":
                yield "skill", _command_name(":".join(parts[:-1])), file, source
            else:
                yield "command", _command_name(":".join(parts)), file, source


def _command_name(name: str) -> str:
    """Turn a file's or folder's name into one that can be typed after a slash."""
    return re.sub(r"[^\w:.-]+", "-", unicodedata.normalize("NFC", name))


def _parse_skill(page: Page, name: str, file: Path, source: Source, root: Path, *, has_folder: bool) -> Skill:
    agent = None
    if page.text("context") == "fork":
        agent = page.text("agent") or "general-purpose"
    return Skill(
        name=name,
        file=file,
        source=source,
        template=Template.of(page.body, _argument_names(page), page.first_line),
        description=_description(page),
        title=page.text("name"),
        hint=" ".join(page.text("argument-hint").split()),
        folder=file.parent if has_folder else None,
        is_for_model=not page.flag("disable-model-invocation"),
        is_for_user=page.flag("user-invocable", default=True) and name not in _BUILT_IN_COMMANDS,
        allowed_tools=page.names("allowed-tools"),
        hooks=page.mapping("hooks"),
        disallowed_tools=page.names("disallowed-tools"),
        model=model_of(page),
        agent=agent,
        paths=Patterns.of(source.folder.parent if source.bound else root, page.strings("paths")),
    )


def _description(page: Page) -> str:
    """Return the page's description, or else the start of its body, followed by its `when_to_use`."""
    description = page.text("description")
    if not description and (opening := re.search(r"[^\s#][^\n]{0,99}", page.body)):
        description = opening[0]
    words = f"{description} {page.text('when_to_use')}".split()
    return " ".join(words)[:_MAX_DESCRIPTION_LENGTH]


def _argument_names(page: Page) -> tuple[str, ...]:
    # Many files describe their arguments for people under this key. Only a flat list of names binds any.
    value = page.value("arguments")
    elements = value if isinstance(value, list) else [value]
    if any(isinstance(element, list | dict) for element in elements):
        return ()
    return page.names("arguments")


def _warning(skill: Skill, page: Page) -> str:
    """Return a remark about a likely mistake in a skill that did load, or an empty string."""
    if skill.name in _BUILT_IN_COMMANDS:
        return f"Pillion has a /{skill.name} of its own, so this one cannot be typed"
    # Claude Code once counted from 1.
    if skill.hint and re.search(r"\$1\b(?!\.[0-9])", page.body) and "$0" not in page.body:
        return "arguments count from 0, so `$1` is the second"
    return ""


def _items_needing_trust(skill: Skill, page: Page) -> Iterator[Item]:
    status = LoadStatus.LOADED if skill.source.is_trusted else LoadStatus.UNTRUSTED
    if skill.allowed_tools:
        origin = f"{skill.file}:{page.fields['allowed-tools'].line}"
        yield Item("allowed tools", skill.name, origin, status, runs=", ".join(skill.allowed_tools))
    for piece in skill.template.pieces:
        if isinstance(piece, Shell):
            yield Item("inline command", skill.name, f"{skill.file}:{piece.line}", status, runs=piece.command)


def skill_text(book: EffectiveSettings, name: str, session: str) -> str | None:
    """Return a skill's text for a subagent that starts with it. Inline commands are shown rather than run."""
    found, _ = skills(book)
    skill = named(found, name)
    if not skill or not skill.is_for_model:
        return None
    pieces = skill.template.filled("", skill.variables(book.root, session))
    text = "".join(piece if isinstance(piece, str) else f"(run `{piece.command}` to see this)" for piece in pieces)
    return f"The skill {skill.name}, from {skill.file}:\n\n{text.strip()}"
