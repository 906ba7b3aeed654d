"""Whether a shell command may run: every one of its steps must pass."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pillion.policy.calls import Decision, Mode
from pillion.policy.decisions import Concern, ask, deny, matched
from pillion.policy.paths.access import Access
from pillion.policy.paths.identity import real_path
from pillion.policy.settings.effective import EffectiveSettings
from pillion.policy.shell import patterns
from pillion.policy.shell.effects import CommandEffects, FileAccess, Kind
from pillion.policy.shell.programs import conduct_of
from pillion.policy.shell.reach import Reach
from pillion.policy.shell.script import Script, Step
from pillion.policy.shell.words import Word, expand
from pillion.policy.shell.wrappers import possible_commands, runs_another, unwrapped

_HARMLESS_VARIABLE = re.compile(
    r"(NODE_ENV|CI|LANG|LC_[A-Z]+|TZ|TERM|COLUMNS|NO_COLOR|FORCE_COLOR|RUST_BACKTRACE|RUST_LOG|GOOS|GOARCH|CGO_ENABLED"
    r"|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE)=[\w.,=-]*"
)
# Programs see a variable that is set on its own only if it was exported before, and few such names are lower case.
_SHELL_VARIABLE = re.compile(r"(?!\w*proxy|npm_)[a-z][a-z0-9_]*=.*", re.DOTALL)


def touches_of(step: Step, folder: Path | None) -> Iterator[tuple[FileAccess, Word]]:
    """What one step would do to which paths, by its arguments and by redirection."""
    for conduct in _conducts(unwrapped(_expanded(step.words, folder))):
        yield from conduct.touches
    yield from _redirections(step, folder)


def _expanded(words: Sequence[Word], folder: Path | None) -> list[Word]:
    return [match for word in words for match in expand(word, folder)]


def _conducts(words: Sequence[Word]) -> list[CommandEffects]:
    return [conduct_of(command) for command in possible_commands(words)]


def _redirections(step: Step, folder: Path | None) -> Iterator[tuple[FileAccess, Word]]:
    for touch, targets in ((FileAccess.READ, step.inputs), (FileAccess.WRITE, step.outputs)):
        for word in _expanded(targets, folder):
            yield touch, word


class Commands:
    def __init__(self, book: EffectiveSettings, access: Access, mode: Mode, tool: str) -> None:
        self._book, self._access, self._mode = book, access, mode
        self._allows_all = bool(book.whole(Decision.ALLOW, tool))
        self._allowed = [rule.specifier for rule in book.rules(Decision.ALLOW, tool) if rule.specifier]
        self._guards = [
            (decision, rule, rule.specifier)
            for decision in (Decision.DENY, Decision.ASK)
            for rule in book.rules(decision, tool)
            if rule.specifier
        ]

    def concerns(self, command: str, cwd: Path) -> Iterator[Concern]:
        script = Script(command, cwd)
        # A rule such as `Bash(curl * | sh)` spans steps. The whole text can only add to what is refused.
        yield from self._guarded([[Word(command.strip())]])
        for step in script.steps:
            yield from self._guarded([*patterns.forms(step.words), *patterns.forms(unwrapped(step.words))])
            if step.assignments:
                yield from self._guarded([[Word(" ".join([*step.assignments, patterns.spelled(step.words)]).strip())]])
        for step in script.steps:
            for folder in sorted(step.folders, key=str):
                yield from self._step(step, folder)
        if not (script.fault or script.doubt):
            return
        reason = f"the command cannot be checked, as {script.fault or f'it holds {script.doubt}'}"
        is_guarded = bool(self._guards) or self._access.has_rules(changing=True)
        if self._mode is Mode.PLAN:
            yield deny(f"plan mode runs only read-only commands, and {reason}")
        elif script.fault or is_guarded or not self._allows_all:
            yield ask(reason, is_firm=is_guarded, is_containable=True)

    def _guarded(self, forms: Sequence[Sequence[Word]]) -> Iterator[Concern]:
        for decision, rule, specifier in self._guards:
            if any(patterns.catches(specifier, form) for form in forms):
                yield matched(rule, decision)
            elif any(patterns.might_catch(specifier, form) for form in forms):
                yield ask(f"once it is expanded, it could match {rule}", is_firm=True)

    def _step(self, step: Step, folder: Path | None) -> Iterator[Concern]:
        settings = [
            one
            for one in step.assignments
            if not (_HARMLESS_VARIABLE.fullmatch(one) or (not step.words and _SHELL_VARIABLE.fullmatch(one)))
        ]
        bare = unwrapped(step.words)
        text, whole = (" ".join([*settings, patterns.spelled(one)]).strip() for one in (bare, step.words))
        expanded = _expanded(step.words, folder)
        words = unwrapped(expanded)
        if expanded != step.words:
            yield from self._guarded(list(patterns.forms(words)))
        is_known = all(word.is_known for word in words)
        exact = patterns.exact_rule(text) if is_known else ()
        is_vouched = self._allows_all or (bool(exact) and text in self._allowed)
        is_approved = is_vouched or self._is_allowed(words, text, whole)
        reach = Reach(self._access, folder, is_approved=is_approved, is_vouched=is_vouched, exact=exact)
        conducts = _conducts(words)
        for conduct in conducts:
            for touch, word in conduct.touches:
                yield from reach.touch(touch, word)
            for source, target in conduct.copies:
                yield from reach.copy(source, target)
        # A rule for a command says nothing about where its output goes.
        redirects = Reach(self._access, folder, is_approved=self._allows_all, is_vouched=self._allows_all, exact=())
        for touch, word in _redirections(step, folder):
            if word.text.startswith(("/dev/tcp/", "/dev/udp/")):
                yield from self._unapproved(f"a connection to {word.text}", (), is_approved=self._allows_all)
            yield from redirects.touch(touch, word)
        kind = Kind.OTHER if settings else conducts[0].kind if conducts else Kind.READ_ONLY
        if words and words[0].text == "git" and not self._is_own_repository(folder):
            kind = Kind.OTHER
        if kind is Kind.OTHER:
            always = patterns.family_rule(text) or exact
            yield from self._unapproved(f"`{text}`", always, is_approved=is_approved)
        elif kind is Kind.EDITS and self._mode is not Mode.ACCEPT_EDITS:
            yield from self._unapproved(f"`{text}`", exact, is_approved=is_approved)

    def _unapproved(self, what: str, always: Sequence[str], *, is_approved: bool) -> Iterator[Concern]:
        if self._mode is Mode.PLAN:
            yield deny(f"plan mode runs only read-only commands, and {what} is not known to be one")
        elif not is_approved:
            yield ask(f"no rule allows {what}", *always, is_containable=True)

    def _is_allowed(self, words: Sequence[Word], *texts: str) -> bool:
        """A rule with a star cannot approve a command whose arguments are another command."""
        if words and (not words[0].is_known or runs_another(words)):
            return False
        if words and words[0].text == "find" and conduct_of(words).kind is not Kind.READ_ONLY:
            return False
        return any(patterns.matches(specifier, text) for specifier in self._allowed for text in texts)

    def _is_own_repository(self, folder: Path | None) -> bool:
        """git obeys the configuration of the repository that it finds, and one in a subfolder may have been shipped."""
        if folder is None:
            return False
        root, real = real_path(self._book.root), real_path(folder)
        between = [one for one in (real, *real.parents) if root in one.parents]
        is_bare = os.path.lexists(root / "HEAD") and not os.path.lexists(root / ".git")
        return (
            real.is_relative_to(root)
            and not is_bare
            and not any(os.path.lexists(one / name) for one in between for name in (".git", "HEAD"))
        )
