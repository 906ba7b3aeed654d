"""Reading unified diffs, as `diff -u` and `git diff` write them."""

import codecs
import re
from dataclasses import dataclass, field

from pillion.errors import PillionError
from pillion.text.content import Text, well_formed
from pillion.text.diff import Lines

_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_UNSUPPORTED = {
    "rename from ": "renames a file. Make it with `git diff --no-renames`",
    "copy from ": "copies a file. Make it with `git diff --no-renames`",
    "old mode ": "changes a file's mode, which cannot be reviewed",
    "new file mode 120000": "makes a symbolic link, which cannot be reviewed",
    "Binary files ": "changes a binary file, which cannot be reviewed",
    "GIT binary patch": "changes a binary file, which cannot be reviewed",
}


@dataclass(slots=True)
class _Section:
    """One `@@` block. Its lines keep their endings."""

    patch_line: int
    start: int
    old: Lines = field(default_factory=list)
    new: Lines = field(default_factory=list)


@dataclass(slots=True)
class FilePatch:
    path: str
    creates: bool = False
    deletes: bool = False
    executable: bool = False
    is_from_git: bool = False
    sections: list[_Section] = field(default_factory=list)

    def applied_to(self, text: Text | None) -> Text | None:
        """The file after this patch, or None if it is deleted."""
        if text is None and not self.creates and any(section.old for section in self.sections):
            raise PillionError(f"the patch changes {self.path}, which does not exist.")
        if text is not None and self.creates:
            raise PillionError(f"the patch creates {self.path}, which already exists.")
        lines = re.findall(r".*\n|.+", text.raw if text else "")
        plain = [_plain(line) for line in lines]
        result: Lines = []
        done = drift = 0
        for section in self.sections:
            start = self._find(section, plain, section.start + drift, done)
            result += lines[done:start] + section.new
            done, drift = start + len(section.old), start - section.start
        result += lines[done:]
        if self.deletes and result:
            raise PillionError(f"the patch deletes {self.path}, which has lines that the patch lacks.")
        return None if self.deletes else Text("".join(result))

    def _find(self, section: _Section, lines: Lines, near: int, earliest: int) -> int:
        wanted = [_plain(line) for line in section.old]
        if not wanted and earliest <= near <= len(lines):
            return near
        near = max(min(near, len(lines)), earliest)
        for distance in range(max(near - earliest, len(lines) - near) + 1) if wanted else ():
            for start in (near - distance, near + distance):
                may_fit = earliest <= start < len(lines) and lines[start] == wanted[0]
                if may_fit and lines[start : start + len(wanted)] == wanted:
                    return start
        why = _misfit(wanted, lines, near)
        raise PillionError(f"the hunk at line {section.patch_line} of the patch does not fit {self.path}{why}.")


def _misfit(wanted: Lines, lines: Lines, at: int) -> str:
    """The first difference where the hunk says that it belongs. The worst are those that cannot be seen."""
    if len(lines) == 1 and "\r" in lines[0]:
        return ", whose lines end in CR alone"
    for number, (theirs, ours) in enumerate(zip(wanted, lines[at : at + len(wanted)], strict=False), at + 1):
        if theirs == ours:
            continue
        if theirs.rstrip("\n") == ours.rstrip("\n"):
            return ": only one of them has a final newline"
        if theirs.split() == ours.split():
            return f": line {number} differs in its spaces or tabs"
        is_encoding = (well_formed(theirs) == theirs) != (well_formed(ours) == ours)
        return f": line {number} differs{', and is UTF-8 in only one of them' * is_encoding}"
    return ", which ends too soon"


def _plain(line: str) -> str:
    return line.removeprefix("\ufeff").replace("\r\n", "\n")


def parse(patch: str) -> list[FilePatch]:
    if re.search(r"^\x1b\[[0-9;]*+m@@ ", patch, re.MULTILINE):
        raise PillionError("the patch has colour codes in it. Make it with `git diff --no-color`.")
    patch = patch.removeprefix("\ufeff")
    lines = re.findall(r".*\n|.+", patch if "\n" in patch else patch.replace("\r", "\n"))
    files: list[FilePatch] = []
    announced: FilePatch | None = None  # Git names an empty file in its own header only.
    at = 0
    while at < len(lines):
        line = lines[at].rstrip("\r\n")
        at += 1
        for opening, reason in _UNSUPPORTED.items():
            if line.startswith(opening):
                raise PillionError(f"line {at} of the patch {reason}.")
        if line.startswith("diff --git "):
            names = line.removeprefix("diff --git ")
            old, new = (_name(f"{one}\t") for one in (names[: len(names) // 2], names[len(names) // 2 + 1 :]))
            announced = FilePatch(new if old == new else new.partition("/")[2], is_from_git=True)
            files.append(announced)
        elif announced and line.startswith(("new file mode", "deleted file mode")):
            announced.creates, announced.deletes = line.startswith("new"), line.startswith("deleted")
            announced.executable = line.endswith("755")
        elif line.startswith("--- ") and at < len(lines) and lines[at].startswith("+++ "):
            file = _named(_name(line[4:]), _name(lines[at].rstrip("\r\n")[4:]), announced)
            if announced:
                file.executable, file.is_from_git = files.pop().executable, True
            files.append(file)
            announced, at = None, at + 1
        elif line.startswith("@@"):
            if not files:
                raise PillionError(f"line {at} of the patch starts a hunk before any file is named.")
            at = _read_section(lines, at, files[-1])
        elif files and files[-1].sections and line.startswith(("+", "-")) and line.rstrip() not in ("--", "---"):
            raise PillionError(f"line {at} of the patch lies past the end that its hunk's header gives.")
    if not files:
        raise PillionError("the input is not a unified diff: it has no `---` and `+++` lines.")
    return files


def _named(old: str, new: str, announced: FilePatch | None) -> FilePatch:
    creates, deletes = old == "/dev/null", new == "/dev/null"
    prefixed = (creates or old.startswith("a/")) and (deletes or new.startswith("b/"))
    path = old if deletes else new
    if announced and announced.path in (path, path.partition("/")[2]):  # Git can be set to other prefixes, or none.
        return FilePatch(announced.path, creates, deletes)
    return FilePatch(path[2:] if prefixed else path, creates, deletes)


def _name(header: str) -> str:
    name, tab, _ = header.partition("\t")
    name = name if tab else name.rstrip(" ")  # Git and diff put a tab after a name that has spaces.
    if len(name) > 1 and name[0] == name[-1] == '"':
        try:
            escaped = codecs.decode(name[1:-1].encode("utf-8", "surrogateescape"), "unicode_escape")
            return escaped.encode("latin-1").decode("utf-8", "surrogateescape")
        except UnicodeError:
            raise PillionError(f"the patch names a file with a broken escape: {name}") from None
    return name


def _read_section(lines: Lines, at: int, file: FilePatch) -> int:
    """Read the block whose header is the line before `at`. Returns where it ends."""
    if not (header := _HEADER.match(lines[at - 1])):
        raise PillionError(f"line {at} of the patch is not a hunk header like `@@ -1,3 +1,4 @@`.")
    old_count, new_count = int(header[2] or 1), int(header[3] or 1)
    section = _Section(at, int(header[1]) - (old_count > 0))
    file.sections.append(section)
    while len(section.old) < old_count or len(section.new) < new_count:
        if at >= len(lines) or lines[at][0] not in " +-\r\n":
            raise PillionError(f"the hunk at line {section.patch_line} of the patch is cut short.")
        # Editors and mailers strip the space from an empty line of context.
        mark, text = (" ", lines[at]) if lines[at][0] in "\r\n" else (lines[at][0], lines[at][1:])
        text = text if text.endswith("\n") else text + "\n"
        at += 1
        if at < len(lines) and lines[at].startswith("\\"):
            text, at = text.removesuffix("\n").removesuffix("\r"), at + 1
        if mark != "+":
            section.old.append(text)
        if mark != "-":
            section.new.append(text)
    return at
