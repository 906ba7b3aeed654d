"""A shell command as the simple commands that it may run, each with the folders that it may run in."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pillion.policy.paths.identity import real_path_or_same
from pillion.policy.shell import syntax
from pillion.policy.shell.words import UNKNOWN, Word, expand, read_word
from pillion.policy.shell.wrappers import inner_script, unwrapped

if TYPE_CHECKING:
    from tree_sitter import Node

Folders = frozenset[Path | None]  # None is a folder that only running the command would tell.
_Outcome = tuple[Folders, Folders]  # Where the shell may be after success, and after failure.

_MAX_LENGTH = 10_000
_MAX_FOLDERS = 16
_MAX_SCRIPTS = 16  # The command, and those inside it through `sh -c` or `eval`.
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_COMMANDS = ("command", "declaration_command", "unset_command")
_STATEMENTS = (*_COMMANDS, "pipeline", "list", "redirected_statement", "subshell", "compound_statement")
_OWN_SHELL = ("subshell", "command_substitution", "process_substitution")


@dataclass(slots=True)
class Step:
    folders: Folders
    words: list[Word] = field(default_factory=list)
    assignments: list[str] = field(default_factory=list)
    inputs: list[Word] = field(default_factory=list)
    outputs: list[Word] = field(default_factory=list)


class Script:
    def __init__(self, command: str, cwd: Path) -> None:
        self.steps: list[Step] = []
        self.fault: str | None = None  # Why it cannot be parsed. Its steps are then only those that were found.
        self.doubt: str | None = None  # What it holds that could hide a step.
        self._scripts = 0
        try:
            self._read(command, frozenset([cwd]))
        except RecursionError:
            self.fault = "it is nested too deeply"

    def _read(self, command: str, here: Folders) -> _Outcome:
        self._scripts += 1
        if len(command) > _MAX_LENGTH or self._scripts > _MAX_SCRIPTS:
            self.fault = "it is too long"
            return here, here
        if re.search(r"[\0-\x08\x0b-\x1f\ud800-\udfff]", command):
            self.fault = "it holds control characters"
        source = command.replace("\0", "").encode(errors="replace")
        top = syntax.parse(source)
        if top.has_error:
            self.fault = "its syntax is not valid"
        self.doubt = self.doubt or next(syntax.doubts(top, source), None)
        return self._visit(top, source, here)

    def _visit(self, node: "Node", source: bytes, here: Folders, redirects: Sequence["Node"] = ()) -> _Outcome:
        """tree-sitter hangs a redirect on a whole list, so `redirects` are passed down to its last command."""
        if len(here) > _MAX_FOLDERS:
            here = frozenset([None])
        parts = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "redirected_statement" if parts and parts[0].type not in _REDIRECTS:
                return self._visit(parts[0], source, here, [*parts[1:], *redirects])
            case kind if kind in (*_COMMANDS, "redirected_statement", "variable_assignments"):
                return self._command([*node.children, *redirects], source, here)
            case kind if kind in (*_REDIRECTS, "variable_assignment"):
                return self._command([node, *redirects], source, here)
            case "list" if len(parts) == 2:
                passed, failed = self._visit(parts[0], source, here)
                is_and = any(child.type == "&&" for child in node.children)
                then = self._visit(parts[1], source, passed if is_and else failed, redirects)
                return (then[0], then[1] | failed) if is_and else (then[0] | passed, then[1])
            case "pipeline":
                for part in parts:
                    here = here.union(*self._visit(part, source, here, redirects if part == parts[-1] else ()))
                return here, here
            case "negated_command" if len(parts) == 1:
                passed, failed = self._visit(parts[0], source, here, redirects)
                return failed, passed
            case "for_statement" if variable := node.child_by_field_name("variable"):
                self.steps.append(Step(here, assignments=[f"{syntax.text_of(variable)}={UNKNOWN.text}"]))
        if redirects:
            self._command(redirects, source, here)
        after = self._in_turn(parts, source, here)
        if node.type in ("for_statement", "while_statement") and after != here:
            after |= {None}
            self._in_turn(parts, source, frozenset([None]))
        return (here, here) if node.type in _OWN_SHELL else (after, after)

    def _in_turn(self, parts: Sequence["Node"], source: bytes, here: Folders) -> Folders:
        for part in parts:
            here = here.union(*self._visit(part, source, here))
        return here

    def _command(self, nodes: Sequence["Node"], source: bytes, here: Folders) -> _Outcome:
        step = Step(here)
        spans: list[tuple[int, int]] = []
        later: list[Node] = []
        pending = list(reversed(nodes))
        while pending:
            node = pending.pop()
            if node.type in _STATEMENTS:
                later.append(node)
            elif node.type == "file_redirect":
                targets = node.children_by_field_name("destination")
                self._in_turn(targets, source, here)
                target, *rest = _joined([one.byte_range for one in targets], source) or [(0, 0)]
                operator = next((child.type for child in node.children if not child.is_named), ">")
                if operator.endswith("-"):
                    rest.insert(0, target)
                else:
                    _redirect(step, operator, _words(target, source))
                spans += [span for span in rest if span != (0, 0)]
            elif node.type == "heredoc_redirect":
                pending += reversed(node.named_children)
            elif node.type in ("herestring_redirect", "heredoc_body"):
                self._in_turn(node.named_children, source, here)
            elif node.type == "variable_assignment":
                self._in_turn(node.named_children, source, here)
                if spans:
                    spans.append(node.byte_range)
                else:
                    step.assignments.append(syntax.text_of(node))
            elif node.type not in ("heredoc_start", "heredoc_end", "file_descriptor", "comment"):
                self._visit(node, source, here)
                spans.append(node.byte_range)
        step.words = [word for span in _joined(spans, source) for word in _words(span, source)]
        self.steps.append(step)
        outcome = self._outcome(step)
        if later:
            after = self._in_turn(later, source, here.union(*outcome))
            return after, after
        return outcome

    def _outcome(self, step: Step) -> _Outcome:
        here, words = step.folders, unwrapped(step.words)
        if script := inner_script(words):
            if not script.is_known:
                self.doubt = "a script that is put together as it runs"
            after = here.union(*self._read(script.text, here))
            return after, after
        if words and words[0].text in ("cd", "pushd", "popd"):
            moved = frozenset(new for old in here for new in _destinations(words, old))
            return moved if len(words) == len(step.words) else moved | here, here
        return here, here


def _joined(spans: Sequence[tuple[int, int]], source: bytes) -> list[tuple[int, int]]:
    """tree-sitter splits some words that bash does not, such as one with an escaped line break."""
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        if joined and re.fullmatch(rb"(\\[ \t\n])*", source[joined[-1][1] : start]):
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


def _words(span: tuple[int, int], source: bytes) -> list[Word]:
    return read_word(source[span[0] : span[1]].decode(errors="replace"))


def _redirect(step: Step, operator: str, targets: Sequence[Word]) -> None:
    for target in targets:
        if not (operator in (">&", "<&") and re.fullmatch(r"[0-9]+|-", target.text)):
            (step.outputs if ">" in operator else step.inputs).append(target)


def _destinations(words: Sequence[Word], old: Path | None) -> list[Path | None]:
    name, *rest = words
    rest = [one for word in rest for one in expand(word, old)]
    if not rest and name.text == "cd":
        return [Path.home()]
    if len(rest) != 1 or not rest[0].is_known or rest[0].text.startswith(("-", "+")):
        return [None]
    if old is None and not os.path.isabs(rest[0].text):
        return [None]
    spelled = Path(old or "/", rest[0].text)
    # bash drops `..` from the path as text, and follows links first only if that fails.
    return [Path(os.path.normpath(spelled)), real_path_or_same(spelled)]
