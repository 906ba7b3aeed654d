"""Skills and slash commands, from `.claude/skills` and `.claude/commands`."""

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
_RESERVED = ("clear", "compact", "exit", "help", "model", "quit", "resume", "rewind")
_MAX_DESCRIPTION_LENGTH = 1536
_MIN_DESCRIPTION_LENGTH = 20


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    file: Path
    source: Source
    template: Template
    description: str
    title: str  # Its frontmatter's `name`, which need not be its folder's.
    hint: str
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
        folder = str(self.file.parent)
        return {"CLAUDE_SKILL_DIR": folder, "CLAUDE_PROJECT_DIR": str(root), "CLAUDE_SESSION_ID": session}


def skills(book: EffectiveSettings, visited: Sequence[Path] = ()) -> tuple[dict[str, Skill], list[Item]]:
    """By name, and what became of each file. A subfolder's count once the agent has `visited` a file there."""
    shelf, found = Loader(book), dict[str, Skill]()
    for kind, name, file, source in _files(shelf, visited):
        with shelf.trying(kind, name, file):
            if first := found.get(name):
                shelf.items.append(Item(kind, name, str(file), LoadStatus.HIDDEN, f"{first.file} hides it"))
                continue
            page = shelf.page(file, source, kind)
            source, seal = shelf.vouched(page, file, source)
            found[name] = skill = _skill(page, name, file, source, book.root, has_folder=kind == "skill")
            shelf.items.append(Item(kind, name, str(file), remark=_doubt(skill, page), seal=seal))
            shelf.items += [*_powers(skill, page), *hooks_of(page, file, source, book)]
            shelf.check_keys(page, file, _KEYS, _UNSUPPORTED)
    return found, shelf.items


def named(found: Mapping[str, Skill], name: str) -> Skill | None:
    name = name.strip().removeprefix("/")
    return found.get(name) or next((skill for skill in found.values() if name and skill.title == name), None)


def listing(offered: Sequence[Skill], room: int) -> str:
    """A line for each. Where there is too little room, the longest descriptions give way first."""
    names = [f"- {skill.name}{f' {skill.hint[:80]}' * bool(skill.hint)}" for skill in offered]
    room -= sum(len(name) + 3 for name in names)
    longest = _MAX_DESCRIPTION_LENGTH
    for at, length in enumerate(sorted(len(skill.description) for skill in offered)):
        if length * (len(offered) - at) > room:
            longest = room // (len(offered) - at)
            break
        room -= length
    if longest < _MIN_DESCRIPTION_LENGTH:
        return ", ".join(skill.name for skill in offered)
    about = [one if len(one) <= longest else f"{one[: longest - 1]}…" for one in (s.description for s in offered)]
    return "\n".join(f"{name}: {description}" for name, description in zip(names, about, strict=True))


def _files(shelf: Loader, visited: Sequence[Path]) -> Iterator[tuple[str, str, Path, Source]]:
    sources = [*shelf.managed(), *shelf.users(), *shelf.projects()]
    yield from _files_of(shelf, sources)
    yield from _files_of(shelf, [one for folder in shelf.below(visited) for one in shelf.within(folder)])


def _files_of(shelf: Loader, sources: Sequence[Source]) -> Iterator[tuple[str, str, Path, Source]]:
    for source in sources:
        for file in shelf.pages(source, "skills", marker="SKILL.md"):
            yield "skill", _typeable(file.parent.name), file, source
    for source in sources:
        for file in shelf.pages(source, "commands"):
            parts = file.relative_to(source.folder / "commands").with_suffix("").parts
            if len(parts) > 1 and parts[-1].upper() == "SKILL":
                yield "skill", _typeable(":".join(parts[:-1])), file, source
            else:
                yield "command", _typeable(":".join(parts)), file, source


def _typeable(name: str) -> str:
    return re.sub(r"[^\w:.-]+", "-", unicodedata.normalize("NFC", name))


def _skill(page: Page, name: str, file: Path, source: Source, root: Path, *, has_folder: bool) -> Skill:
    opening = re.search(r"[^\s#][^\n]{0,99}", page.body)
    description = f"{page.text('description') or (opening[0] if opening else '')} {page.text('when_to_use')}"
    # Many files describe their arguments under this key, for people. Only a list of names binds any.
    is_prose = isinstance(listed := page.value("arguments"), dict) or (
        isinstance(listed, list) and any(isinstance(one, list | dict) for one in listed)
    )
    return Skill(
        name,
        file,
        source,
        Template.of(page.body, () if is_prose else page.names("arguments"), page.first_line),
        " ".join(description.split())[:_MAX_DESCRIPTION_LENGTH],
        page.text("name"),
        " ".join(page.text("argument-hint").split()),
        file.parent if has_folder else None,
        not page.flag("disable-model-invocation"),
        page.flag("user-invocable", default=True) and name not in _RESERVED,
        page.names("allowed-tools"),
        page.mapping("hooks"),
        page.names("disallowed-tools"),
        model_of(page),
        (page.text("agent") or "general-purpose") if page.text("context") == "fork" else None,
        Patterns.of(source.folder.parent if source.bound else root, page.strings("paths")),
    )


def _doubt(skill: Skill, page: Page) -> str:
    if skill.name in _RESERVED:
        return f"Pillion has a /{skill.name} of its own, so this one cannot be typed"
    # Claude Code once counted from 1.
    is_from_one = skill.hint and re.search(r"\$1\b(?!\.[0-9])", page.body) and "$0" not in page.body
    return "arguments count from 0, so `$1` is the second" if is_from_one else ""


def _powers(skill: Skill, page: Page) -> Iterator[Item]:
    standing = LoadStatus.LOADED if skill.source.is_trusted else LoadStatus.UNTRUSTED
    if skill.allowed_tools:
        origin = f"{skill.file}:{page.fields['allowed-tools'].line}"
        yield Item("allowed tools", skill.name, origin, standing, runs=", ".join(skill.allowed_tools))
    for piece in skill.template.pieces:
        if isinstance(piece, Shell):
            yield Item("inline command", skill.name, f"{skill.file}:{piece.line}", standing, runs=piece.command)


def skill_text(book: EffectiveSettings, name: str, session: str) -> str | None:
    """For a subagent that starts with a skill. Inline commands are shown, and not run."""
    if not (skill := named(skills(book)[0], name)) or not skill.is_for_model:
        return None
    pieces = skill.template.filled("", skill.variables(book.root, session))
    text = "".join(piece if isinstance(piece, str) else f"(run `{piece.command}` to see this)" for piece in pieces)
    return f"The skill {skill.name}, from {skill.file}:\n\n{text.strip()}"
