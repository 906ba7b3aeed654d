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
from pillion.policy.shell.programs import effects_of
from pillion.policy.shell.reach import ReachChecker
from pillion.policy.shell.script import Script, Step
from pillion.policy.shell.words import Word, expand
from pillion.policy.shell.wrappers import possible_commands, runs_another, unwrapped

# Assignments that cannot change what a program runs, and so are ignored when a command is matched against allow rules.
_HARMLESS_VARIABLE = re.compile(
    r"(NODE_ENV|CI|LANG|LC_[A-Z]+|TZ|TERM|COLUMNS|NO_COLOR|FORCE_COLOR|RUST_BACKTRACE|RUST_LOG|GOOS|GOARCH|CGO_ENABLED"
    r"|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE)=[\w.,=-]*"
)
# A variable that is set with no command reaches programs only if it was exported before. Few of those are lower case.
_SHELL_VARIABLE = re.compile(r"(?!\w*proxy|npm_)[a-z][a-z0-9_]*=.*", re.DOTALL)


def file_accesses_of(step: Step, folder: Path | None) -> Iterator[tuple[FileAccess, Word]]:
    """Each path that one step would use, through its arguments or its redirections, and how it would use the path."""
    for effects in _possible_effects(unwrapped(_expanded(step.words, folder))):
        yield from effects.touches
    yield from _redirections(step, folder)


def _expanded(words: Sequence[Word], folder: Path | None) -> list[Word]:
    return [match for word in words for match in expand(word, folder)]


def _possible_effects(words: Sequence[Word]) -> list[CommandEffects]:
    return [effects_of(command) for command in possible_commands(words)]


def _significant_assignments(step: Step) -> list[str]:
    """The step's variable assignments, without those that cannot affect what runs."""
    significant = []
    for assignment in step.assignments:
        if _HARMLESS_VARIABLE.fullmatch(assignment):
            continue
        if not step.words and _SHELL_VARIABLE.fullmatch(assignment):
            continue
        significant.append(assignment)
    return significant


def _command_text(assignments: Sequence[str], words: Sequence[Word]) -> str:
    return " ".join([*assignments, patterns.spelled(words)]).strip()


def _redirections(step: Step, folder: Path | None) -> Iterator[tuple[FileAccess, Word]]:
    for touch, targets in ((FileAccess.READ, step.inputs), (FileAccess.WRITE, step.outputs)):
        for word in _expanded(targets, folder):
            yield touch, word


class CommandChecker:
    """Finds the concerns about running a shell command, under one session's rules and mode."""

    def __init__(self, book: EffectiveSettings, access: Access, mode: Mode, tool: str) -> None:
        self._settings = book
        self._access = access
        self._mode = mode
        self._allows_all = bool(book.whole(Decision.ALLOW, tool))
        self._allowed = [rule.specifier for rule in book.rules(Decision.ALLOW, tool) if rule.specifier]
        # The deny and ask rules for particular commands.
        self._guards = [
            (decision, rule, rule.specifier)
            for decision in (Decision.DENY, Decision.ASK)
            for rule in book.rules(decision, tool)
            if rule.specifier
        ]

    def concerns(self, command: str, cwd: Path) -> Iterator[Concern]:
        """Check deny and ask rules first, then what each step would do, and last whether the parse can be trusted."""
        script = Script(command, cwd)
        # A rule such as `Bash(curl * | sh)` spans steps, so deny and ask rules are matched against the whole text too.
        yield from self._match_guards([[Word(command.strip())]])
        for step in script.steps:
            yield from self._match_guards([*patterns.forms(step.words), *patterns.forms(unwrapped(step.words))])
            if step.assignments:
                yield from self._match_guards([[Word(_command_text(step.assignments, step.words))]])
        for step in script.steps:
            for folder in sorted(step.folders, key=str):
                yield from self._step_concerns(step, folder)

        if not (script.fault or script.doubt):
            return
        cause = script.fault or f"it holds {script.doubt}"
        reason = f"the command cannot be checked, as {cause}"
        is_guarded = bool(self._guards) or self._access.has_rules(changing=True)
        if self._mode is Mode.PLAN:
            yield deny(f"plan mode runs only read-only commands, and {reason}")
        elif script.fault or is_guarded or not self._allows_all:
            yield ask(reason, is_firm=is_guarded, is_containable=True)

    def _match_guards(self, forms: Sequence[Sequence[Word]]) -> Iterator[Concern]:
        """A concern for each deny or ask rule that matches, or might match, one of these ways to write a command."""
        for decision, rule, specifier in self._guards:
            if any(patterns.catches(specifier, form) for form in forms):
                yield matched(rule, decision)
            elif any(patterns.might_catch(specifier, form) for form in forms):
                yield ask(f"once it is expanded, it could match {rule}", is_firm=True)

    def _step_concerns(self, step: Step, folder: Path | None) -> Iterator[Concern]:
        """The concerns about running one simple command in one folder."""
        assignments = _significant_assignments(step)
        text = _command_text(assignments, unwrapped(step.words))
        text_with_wrappers = _command_text(assignments, step.words)
        expanded = _expanded(step.words, folder)
        words = unwrapped(expanded)
        if expanded != step.words:
            yield from self._match_guards(list(patterns.forms(words)))

        is_known = all(word.is_known for word in words)
        exact_rule = patterns.exact_rule(text) if is_known else ()
        is_vouched = self._allows_all or (bool(exact_rule) and text in self._allowed)
        is_approved = is_vouched or self._is_allowed(words, text, text_with_wrappers)

        reach = ReachChecker(self._access, folder, is_approved=is_approved, is_vouched=is_vouched, exact=exact_rule)
        possible_effects = _possible_effects(words)
        for effects in possible_effects:
            for touch, word in effects.touches:
                yield from reach.touch(touch, word)
            for source, target in effects.copies:
                yield from reach.copy(source, target)
        yield from self._redirection_concerns(step, folder)

        if assignments:
            kind = Kind.OTHER
        elif possible_effects:
            kind = possible_effects[0].kind
        else:
            kind = Kind.READ_ONLY
        if words and words[0].text == "git" and not self._is_own_repository(folder):
            kind = Kind.OTHER

        if kind is Kind.OTHER:
            always = patterns.family_rule(text) or exact_rule
            yield from self._require_approval(f"`{text}`", always, is_approved=is_approved)
        elif kind is Kind.EDITS and self._mode is not Mode.ACCEPT_EDITS:
            yield from self._require_approval(f"`{text}`", exact_rule, is_approved=is_approved)

    def _redirection_concerns(self, step: Step, folder: Path | None) -> Iterator[Concern]:
        # A rule for a command says nothing about where its output goes, so only a rule for all commands counts here.
        reach = ReachChecker(self._access, folder, is_approved=self._allows_all, is_vouched=self._allows_all, exact=())
        for touch, word in _redirections(step, folder):
            if word.text.startswith(("/dev/tcp/", "/dev/udp/")):
                yield from self._require_approval(f"a connection to {word.text}", (), is_approved=self._allows_all)
            yield from reach.touch(touch, word)

    def _require_approval(self, what: str, always: Sequence[str], *, is_approved: bool) -> Iterator[Concern]:
        if self._mode is Mode.PLAN:
            yield deny(f"plan mode runs only read-only commands, and {what} is not known to be one")
        elif not is_approved:
            yield ask(f"no rule allows {what}", *always, is_containable=True)

    def _is_allowed(self, words: Sequence[Word], *texts: str) -> bool:
        """Whether an allow rule matches one of `texts`. No pattern can approve a command that runs another command."""
        if words and (not words[0].is_known or runs_another(words)):
            return False
        if words and words[0].text == "find" and effects_of(words).kind is not Kind.READ_ONLY:
            return False
        return any(patterns.matches(specifier, text) for specifier in self._allowed for text in texts)

    def _is_own_repository(self, folder: Path | None) -> bool:
        """Whether git, run in `folder`, would find the workspace's own repository.

        git obeys the configuration of the repository that it finds. One in a subfolder, or a bare one at the root, may
        have been shipped with the project.
        """
        if folder is None:
            return False
        root = real_path(self._settings.root)
        real = real_path(folder)
        is_bare = os.path.lexists(root / "HEAD") and not os.path.lexists(root / ".git")
        if is_bare or not real.is_relative_to(root):
            return False
        subfolders = [parent for parent in (real, *real.parents) if root in parent.parents]
        return not any(os.path.lexists(subfolder / name) for subfolder in subfolders for name in (".git", "HEAD"))
