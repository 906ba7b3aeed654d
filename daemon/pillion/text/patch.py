"""Reads and applies unified diffs, as `diff -u` and `git diff` write them."""

import codecs
import re
from dataclasses import dataclass, field

from pillion.errors import PillionError
from pillion.text.content import Text, well_formed
from pillion.text.diff import Lines

_HUNK_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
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

    patch_line: int  # The line of the patch that holds its header, from 1.
    start: int  # Where the header says that it belongs in the file, from 0.
    old: Lines = field(default_factory=list)
    new: Lines = field(default_factory=list)


@dataclass(slots=True)
class FilePatch:
    """The part of a patch that concerns one file."""

    path: str
    creates: bool = False
    deletes: bool = False
    executable: bool = False
    is_from_git: bool = False
    sections: list[_Section] = field(default_factory=list)

    def applied_to(self, text: Text | None) -> Text | None:
        """Return the file after this patch, or None if the patch deletes it. `text` is None for a missing file."""
        if text is None and not self.creates and any(section.old for section in self.sections):
            raise PillionError(f"the patch changes {self.path}, which does not exist.")
        if text is not None and self.creates:
            raise PillionError(f"the patch creates {self.path}, which already exists.")
        lines = re.findall(r".*\n|.+", text.raw if text else "")
        normalised = [_normalised(line) for line in lines]
        result: Lines = []
        done = 0
        drift = 0  # How far the previous section was from where its header put it.
        for section in self.sections:
            start = self._find(section, normalised, section.start + drift, done)
            result += lines[done:start] + section.new
            done = start + len(section.old)
            drift = start - section.start
        result += lines[done:]
        if self.deletes and result:
            raise PillionError(f"the patch deletes {self.path}, which has lines that the patch lacks.")
        return None if self.deletes else Text("".join(result))

    def _find(self, section: _Section, lines: Lines, near: int, earliest: int) -> int:
        """Return the line closest to `near`, and not before `earliest`, at which the section's old lines start."""
        wanted = [_normalised(line) for line in section.old]
        if not wanted and earliest <= near <= len(lines):
            return near
        near = max(min(near, len(lines)), earliest)
        if wanted:
            for distance in range(max(near - earliest, len(lines) - near) + 1):
                for start in (near - distance, near + distance):
                    may_fit = earliest <= start < len(lines) and lines[start] == wanted[0]
                    if may_fit and lines[start : start + len(wanted)] == wanted:
                        return start
        why = _explain_mismatch(wanted, lines, near)
        raise PillionError(f"the hunk at line {section.patch_line} of the patch does not fit {self.path}{why}.")


def _explain_mismatch(wanted: Lines, lines: Lines, start: int) -> str:
    """Return the end of a sentence that says how the file first differs from a hunk that belongs at `start`.

    Differences that the user cannot see, in white space, line endings or encoding, are named.
    """
    if len(lines) == 1 and "\r" in lines[0]:
        return ", whose lines end in CR alone"
    pairs = zip(wanted, lines[start : start + len(wanted)], strict=False)
    for number, (expected, actual) in enumerate(pairs, start + 1):
        if expected == actual:
            continue
        if expected.rstrip("\n") == actual.rstrip("\n"):
            return ": only one of them has a final newline"
        if expected.split() == actual.split():
            return f": line {number} differs in its spaces or tabs"
        if (well_formed(expected) == expected) != (well_formed(actual) == actual):
            return f": line {number} differs, and is UTF-8 in only one of them"
        return f": line {number} differs"
    return ", which ends too soon"


def _normalised(line: str) -> str:
    return line.removeprefix("\ufeff").replace("\r\n", "\n")


def parse(patch: str) -> list[FilePatch]:
    """Split a patch by file. Raises PillionError if it is malformed, or does something that cannot be reviewed."""
    if re.search(r"^\x1b\[[0-9;]*+m@@ ", patch, re.MULTILINE):
        raise PillionError("the patch has colour codes in it. Make it with `git diff --no-color`.")
    patch = patch.removeprefix("\ufeff")
    if "\n" not in patch:
        patch = patch.replace("\r", "\n")
    lines = re.findall(r".*\n|.+", patch)
    files: list[FilePatch] = []
    # The file of a `diff --git` line, until its `---` and `+++` lines replace it. An empty file has no such lines.
    git_file: FilePatch | None = None
    at = 0  # The index of the next line, which is also the number of the current one.
    while at < len(lines):
        line = lines[at].rstrip("\r\n")
        at += 1
        for opening, reason in _UNSUPPORTED.items():
            if line.startswith(opening):
                raise PillionError(f"line {at} of the patch {reason}.")
        if line.startswith("diff --git "):
            git_file = FilePatch(_path_in_git_header(line), is_from_git=True)
            files.append(git_file)
        elif git_file and line.startswith(("new file mode", "deleted file mode")):
            git_file.creates = line.startswith("new")
            git_file.deletes = line.startswith("deleted")
            git_file.executable = line.endswith("755")
        elif line.startswith("--- ") and at < len(lines) and lines[at].startswith("+++ "):
            old_name = _parse_name(line.removeprefix("--- "))
            new_name = _parse_name(lines[at].rstrip("\r\n").removeprefix("+++ "))
            at += 1
            file = _file_patch(old_name, new_name, git_file)
            if git_file:
                files.pop()
                file.executable = git_file.executable
                file.is_from_git = True
                git_file = None
            files.append(file)
        elif line.startswith("@@"):
            if not files:
                raise PillionError(f"line {at} of the patch starts a hunk before any file is named.")
            at = _read_section(lines, at, files[-1])
        elif files and files[-1].sections and line.startswith(("+", "-")) and line.rstrip() not in ("--", "---"):
            raise PillionError(f"line {at} of the patch lies past the end that its hunk's header gives.")
    if not files:
        raise PillionError("the input is not a unified diff: it has no `---` and `+++` lines.")
    return files


def _path_in_git_header(line: str) -> str:
    """Return the path in `diff --git a/path b/path`. It may hold spaces, so the names are split in the middle."""
    names = line.removeprefix("diff --git ")
    middle = len(names) // 2
    old = _parse_name(names[:middle] + "\t")
    new = _parse_name(names[middle + 1 :] + "\t")
    return new if old == new else new.partition("/")[2]


def _file_patch(old: str, new: str, git_file: FilePatch | None) -> FilePatch:
    """Start a file's patch from the names on its `---` and `+++` lines."""
    creates, deletes = old == "/dev/null", new == "/dev/null"
    path = old if deletes else new
    if git_file and git_file.path in (path, path.partition("/")[2]):  # Git can be set to other prefixes, or none.
        return FilePatch(git_file.path, creates, deletes)
    has_prefixes = (creates or old.startswith("a/")) and (deletes or new.startswith("b/"))
    return FilePatch(path[2:] if has_prefixes else path, creates, deletes)


def _parse_name(header: str) -> str:
    """Return the file name in a header, without any timestamp or C-style quoting."""
    name, tab, _ = header.partition("\t")
    if not tab:  # Git and diff put a tab after a name that has spaces.
        name = name.rstrip(" ")
    if len(name) > 1 and name[0] == name[-1] == '"':
        try:
            escaped = codecs.decode(name[1:-1].encode("utf-8", "surrogateescape"), "unicode_escape")
            return escaped.encode("latin-1").decode("utf-8", "surrogateescape")
        except UnicodeError:
            raise PillionError(f"the patch names a file with a broken escape: {name}") from None
    return name


def _read_section(lines: Lines, at: int, file: FilePatch) -> int:
    """Add to `file` the block whose header is the line before index `at`. Returns the index after the block."""
    if not (header := _HUNK_HEADER.match(lines[at - 1])):
        raise PillionError(f"line {at} of the patch is not a hunk header like `@@ -1,3 +1,4 @@`.")
    old_count, new_count = int(header[2] or 1), int(header[3] or 1)
    start = int(header[1])
    if old_count > 0:  # The header counts from 1, but for an empty range it names the line before.
        start -= 1
    section = _Section(at, start)
    file.sections.append(section)
    while len(section.old) < old_count or len(section.new) < new_count:
        if at >= len(lines) or lines[at][0] not in " +-\r\n":
            raise PillionError(f"the hunk at line {section.patch_line} of the patch is cut short.")
        line = lines[at]
        at += 1
        if line[0] in "\r\n":  # Editors and mailers strip the space from an empty line of context.
            line = " " + line
        mark, text = line[0], line[1:]
        if not text.endswith("\n"):
            text += "\n"
        if at < len(lines) and lines[at].startswith("\\"):  # "\ No newline at end of file".
            text = text.removesuffix("\n").removesuffix("\r")
            at += 1
        if mark != "+":
            section.old.append(text)
        if mark != "-":
            section.new.append(text)
    return at
