"""A shell command as the simple commands that it may run, each with the folders that it may run in.

The syntax tree is walked in the order of execution, carrying the set of folders that the shell may be in. Since a `cd`
can fail, each node returns two sets: one for its success and one for its failure. In `cd a && x`, `x` runs only in `a`,
and in `cd a; x` it may run in either folder.
"""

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

_Span = tuple[int, int]  # A range of bytes in the command.

_NO_SPAN = (0, 0)
_MAX_LENGTH = 10_000
_MAX_FOLDERS = 16
_MAX_SCRIPTS = 16  # The command, and those inside it through `sh -c` or `eval`.
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_COMMANDS = ("command", "declaration_command", "unset_command")
_STATEMENTS = (*_COMMANDS, "pipeline", "list", "redirected_statement", "subshell", "compound_statement")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")


@dataclass(slots=True)
class Step:
    """One simple command: its words, the variables that it sets, and the files that it redirects from and to."""

    folders: Folders
    words: list[Word] = field(default_factory=list)
    assignments: list[str] = field(default_factory=list)
    inputs: list[Word] = field(default_factory=list)
    outputs: list[Word] = field(default_factory=list)


class Script:
    """A parsed shell command. Parsing never raises: if `fault` or `doubt` is set, `steps` may be incomplete."""

    def __init__(self, command: str, cwd: Path) -> None:
        self.steps: list[Step] = []
        self.fault: str | None = None  # Why the command cannot be parsed, such as "it is too long".
        self.doubt: str | None = None  # A construct that could hide a step, such as "a function".
        self._script_count = 0
        try:
            self._parse(command, frozenset([cwd]))
        except RecursionError:
            self.fault = "it is nested too deeply"

    def _parse(self, command: str, folders: Folders) -> _Outcome:
        self._script_count += 1
        if len(command) > _MAX_LENGTH or self._script_count > _MAX_SCRIPTS:
            self.fault = "it is too long"
            return folders, folders
        if re.search(r"[\0-\x08\x0b-\x1f\ud800-\udfff]", command):
            self.fault = "it holds control characters"
        source = command.replace("\0", "").encode(errors="replace")
        top = syntax.parse(source)
        if top.has_error:
            self.fault = "its syntax is not valid"
        self.doubt = self.doubt or next(syntax.doubts(top, source), None)
        return self._visit(top, source, folders)

    def _visit(self, node: "Node", source: bytes, folders: Folders, redirects: Sequence["Node"] = ()) -> _Outcome:
        """Record the steps in `node`, which starts in one of `folders`.

        tree-sitter attaches a redirect to a whole list, so `redirects` are passed down to the list's last command.
        """
        if len(folders) > _MAX_FOLDERS:
            folders = frozenset([None])
        children = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "redirected_statement" if children and children[0].type not in _REDIRECTS:
                return self._visit(children[0], source, folders, [*children[1:], *redirects])
            case kind if kind in (*_COMMANDS, "redirected_statement", "variable_assignments"):
                return self._visit_command([*node.children, *redirects], source, folders)
            case kind if kind in (*_REDIRECTS, "variable_assignment"):
                return self._visit_command([node, *redirects], source, folders)
            case "list" if len(children) == 2:
                passed, failed = self._visit(children[0], source, folders)
                if any(child.type == "&&" for child in node.children):
                    second_passed, second_failed = self._visit(children[1], source, passed, redirects)
                    return second_passed, second_failed | failed
                second_passed, second_failed = self._visit(children[1], source, failed, redirects)
                return second_passed | passed, second_failed
            case "pipeline":
                for child in children:
                    own_redirects = redirects if child == children[-1] else ()
                    folders = folders.union(*self._visit(child, source, folders, own_redirects))
                return folders, folders
            case "negated_command" if len(children) == 1:
                passed, failed = self._visit(children[0], source, folders, redirects)
                return failed, passed
            case "for_statement" if variable := node.child_by_field_name("variable"):
                self.steps.append(Step(folders, assignments=[f"{syntax.text_of(variable)}={UNKNOWN.text}"]))
        if redirects:
            self._visit_command(redirects, source, folders)
        after = self._visit_all(children, source, folders)
        if node.type in ("for_statement", "while_statement") and after != folders:
            # A loop that changes folder can be anywhere in its later rounds.
            after |= {None}
            self._visit_all(children, source, frozenset([None]))
        return (folders, folders) if node.type in _SUBSHELLS else (after, after)

    def _visit_all(self, children: Sequence["Node"], source: bytes, folders: Folders) -> Folders:
        """Visit nodes that run one after another, whether or not each succeeds. Returns the folders after the last."""
        for child in children:
            folders = folders.union(*self._visit(child, source, folders))
        return folders

    def _visit_command(self, nodes: Sequence["Node"], source: bytes, folders: Folders) -> _Outcome:
        """Record the step that these nodes make up, and the steps of any substitutions inside them."""
        step = Step(folders)
        spans: list[_Span] = []  # Where the command's words are.
        nested_statements: list[Node] = []
        pending = list(reversed(nodes))
        while pending:
            node = pending.pop()
            if node.type in _STATEMENTS:
                nested_statements.append(node)
            elif node.type == "file_redirect":
                targets = node.children_by_field_name("destination")
                self._visit_all(targets, source, folders)
                # tree-sitter takes every word after the operator for a target. All but the first are arguments.
                target, *rest = _join_split_words([word.byte_range for word in targets], source) or [_NO_SPAN]
                operator = next((child.type for child in node.children if not child.is_named), ">")
                if operator.endswith("-"):  # `>&-` closes a descriptor, and has no target.
                    rest.insert(0, target)
                else:
                    _add_redirect(step, operator, _words_at(target, source))
                spans += [span for span in rest if span != _NO_SPAN]
            elif node.type == "heredoc_redirect":
                pending += reversed(node.named_children)
            elif node.type in ("herestring_redirect", "heredoc_body"):
                self._visit_all(node.named_children, source, folders)
            elif node.type == "variable_assignment":
                self._visit_all(node.named_children, source, folders)
                if spans:  # After the first word it is an argument, as in `export A=1`.
                    spans.append(node.byte_range)
                else:
                    step.assignments.append(syntax.text_of(node))
            elif node.type not in ("heredoc_start", "heredoc_end", "file_descriptor", "comment"):
                self._visit(node, source, folders)
                spans.append(node.byte_range)
        step.words = [word for span in _join_split_words(spans, source) for word in _words_at(span, source)]
        self.steps.append(step)
        outcome = self._follow(step)
        if nested_statements:
            after = self._visit_all(nested_statements, source, folders.union(*outcome))
            return after, after
        return outcome

    def _follow(self, step: Step) -> _Outcome:
        """Follow a step that runs an inner script or changes folder, and return where the shell may be afterwards."""
        folders = step.folders
        words = unwrapped(step.words)
        if script := inner_script(words):
            if not script.is_known:
                self.doubt = "a script that is put together as it runs"
            after = folders.union(*self._parse(script.text, folders))
            return after, after
        if words and words[0].text in ("cd", "pushd", "popd"):
            moved = frozenset(new for old in folders for new in _cd_destinations(words, old))
            if len(words) != len(step.words):  # Behind a wrapper, `cd` may run in a process of its own.
                moved |= folders
            return moved, folders
        return folders, folders


def _join_split_words(spans: Sequence[_Span], source: bytes) -> list[_Span]:
    """tree-sitter splits some words that bash does not, such as one with an escaped line break."""
    joined: list[_Span] = []
    for start, end in spans:
        if joined and re.fullmatch(rb"(\\[ \t\n])*", source[joined[-1][1] : start]):
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


def _words_at(span: _Span, source: bytes) -> list[Word]:
    start, end = span
    return read_word(source[start:end].decode(errors="replace"))


def _add_redirect(step: Step, operator: str, targets: Sequence[Word]) -> None:
    for target in targets:
        if operator in (">&", "<&") and re.fullmatch(r"[0-9]+|-", target.text):
            continue  # The target is a descriptor, not a file.
        if ">" in operator:
            step.outputs.append(target)
        else:
            step.inputs.append(target)


def _cd_destinations(words: Sequence[Word], old: Path | None) -> list[Path | None]:
    """Where a `cd`, `pushd` or `popd` may lead from the folder `old`."""
    name, *rest = words
    rest = [match for word in rest for match in expand(word, old)]
    if not rest and name.text == "cd":
        return [Path.home()]
    if len(rest) != 1 or not rest[0].is_known or rest[0].text.startswith(("-", "+")):
        return [None]
    if old is None and not os.path.isabs(rest[0].text):
        return [None]
    spelled = Path(old or "/", rest[0].text)
    # bash drops `..` from the path as text, and follows links first only if that fails.
    return [Path(os.path.normpath(spelled)), real_path_or_same(spelled)]
