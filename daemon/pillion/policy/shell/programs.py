"""What common programs do with their arguments. Any other, and any that uses the network, is never read-only."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pillion.policy.shell import git
from pillion.policy.shell.effects import CommandEffects, FileAccess, Kind, read_only_if
from pillion.policy.shell.options import Arguments
from pillion.policy.shell.words import UNKNOWN, Word
from pillion.policy.shell.wrappers import FIND_RUNS

_CURRENT_FOLDER = Word(".")


@dataclass(frozen=True, slots=True)
class _Reader:
    """A program that is read-only unless it is given one of its `unsafe` options."""

    touch: FileAccess | None  # What it does with its operands, or None if they are not files.
    valued: str = ""  # Options that take a value.
    unsafe: str = ""  # Options that write, run something, or lead to files that the command does not name.
    reads: str = ""  # Options whose value is a file.


_READERS = {
    **dict.fromkeys(("echo", "pwd", "true", "false", ":", "whoami", "uname", "id", "nproc"), _Reader(None)),
    **dict.fromkeys(("which", "type", "basename", "dirname", "sleep", "seq", "tr", "exit"), _Reader(None)),
    **dict.fromkeys(("cat", "tac", "nl", "rev", "comm", "cmp", "od", "fold", "expand"), _Reader(FileAccess.READ)),
    **dict.fromkeys(
        ("md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum"), _Reader(FileAccess.READ, unsafe="-c --check")
    ),
    **dict.fromkeys(("head", "tail"), _Reader(FileAccess.READ, valued="-n -c")),
    **dict.fromkeys(("stat", "realpath", "readlink"), _Reader(FileAccess.LIST)),
    "cut": _Reader(FileAccess.READ, valued="-d -f -c -b"),
    "paste": _Reader(FileAccess.READ, valued="-d"),
    "uniq": _Reader(FileAccess.READ, valued="-f -s -w"),
    "wc": _Reader(FileAccess.READ, unsafe="--files0-from", reads="--files0-from"),
    "file": _Reader(
        FileAccess.READ,
        valued="-f -m",
        unsafe="-C -f -m -M -z -Z --compile --files-from --magic-file --uncompress",
        reads="-f -m",
    ),
    "sort": _Reader(
        FileAccess.READ,
        valued="-k -t -o -S -T --output",
        unsafe="-o -T --output --compress-program --files0-from --temporary-directory",
        reads="--files0-from --random-source",
    ),
    "diff": _Reader(
        FileAccess.SEARCH,
        valued="-X -x -I",
        unsafe="-l --paginate --from-file --to-file",
        reads="-X --exclude-from --from-file --to-file",
    ),
    "ls": _Reader(FileAccess.LIST, unsafe="-L --dereference"),
    "du": _Reader(FileAccess.LIST, valued="-d", unsafe="-L -X --dereference --files0-from --exclude-from"),
    "tree": _Reader(
        FileAccess.LIST, unsafe="-o -R -l -H --fromfile --fromtabfile --gitfile --infofile --hintro --houtro"
    ),
}
# These are never read-only, but a Read deny still stops them.
_OTHER_READERS = re.compile(
    r"less|more|bat|[gm]?awk|yq|source|\.|xxd|hexdump|strings|base(32|64)|dd|ln|install|split|join|column|iconv|pr|fmt"
    r"|zcat|g(un)?zip|xz|bzip2|zgrep|vim?|nvim|nano|ed|perl|openssl|curl|truncate|shred|chmod|chown"
)
# The options of grep and rg that take a value, those of rg alone, and the harmless ones that take none.
_SEARCH_VALUED = (
    "-e -f -m -A -B -C -d --regexp --file --max-count --after-context --before-context --context --directories "
    "--include --exclude --exclude-dir --exclude-from"
)
_RG_VALUED = "-g -t -T -r -j -M -E --glob --iglob --type --type-not --replace --max-depth --sort --color --max-columns"
_SEARCH_SWITCH = re.compile(
    r"-[abcFGHhIiLlnNoPpqRrSsUuvwxE.0-9]|--(recursive|line-number|ignore-case|smart-case|(fixed-strings|(extended|perl|"
    r"word|line)-regexp)|invert-match|count|files(-with-matches|-without-match)?|only-matching|quiet|text|hidden|json|"
    r"multiline|heading|with-filename|no-(heading|filename|messages|ignore|line-number)|colou?r|null|column|vimgrep)"
)
# The sed scripts that only print, delete or substitute, and so use no other file and run nothing.
# A bracket that holds the delimiter is refused: sed could find a flag such as `w` where this would see a pattern.
_SED_REGEX = r"(?:\\.|\[\^?+[^\]\[/\\\n]+\]|[^/\\\[\n])*+"
_SED_ADDRESS = rf"(?:\d+|\$|/{_SED_REGEX}/)"
_SED_STEP = (
    rf" *(?:{_SED_ADDRESS}(?:,(?:{_SED_ADDRESS}|\+\d+))?!?)? *(?:[pdq=]|s/{_SED_REGEX}/(?:\\.|[^/\\\n])*+/[gIip\d]*) *"
)
_SED_SCRIPT = re.compile(rf"{_SED_STEP}(?:;{_SED_STEP})*;?")
_FIND_WRITES = ("-fprint", "-fprint0", "-fprintf", "-fls")
_FIND_UNSAFE = frozenset((*FIND_RUNS, *_FIND_WRITES, "-delete", "-L", "-follow", "-files0-from", "-f"))
# What each program does with its operands, and the options with which it changes nothing else.
_WRITERS = {
    "mkdir": (FileAccess.WRITE, "-p -v --parents"),
    "touch": (FileAccess.WRITE, "-a -c -m"),
    "tee": (FileAccess.WRITE, "-a --append"),
    "rmdir": (FileAccess.REMOVE, "-v"),
    "rm": (FileAccess.REMOVE, "-r -R -f -v -d --recursive --force"),
}


def effects_of(words: Sequence[Word]) -> CommandEffects:
    """What a simple command would do. The first word is the program."""
    name, *rest = words
    effects = _program_effects(os.path.basename(name.text), rest)
    # `./cat` may be anything, and a word that is not known yet may turn out to be a flag.
    if "/" in name.text or name.is_match or not all(word.is_known for word in words):
        effects.kind = Kind.OTHER
    return effects


def _program_effects(name: str, rest: Sequence[Word]) -> CommandEffects:
    match name:
        case "git":
            return git.command_effects(rest)
        case "grep" | "egrep" | "fgrep" | "rg":
            return _search_effects(name, rest)
        case "sed":
            return _bsd_sed_effects(rest) or _sed_effects(rest)
        case "find":
            return _find_effects(rest)
        case "cp" | "mv":
            return _copy_effects(name, rest)
        case "jq":
            return _jq_effects(rest)
        case "cd":
            if len(rest) == 1 and not rest[0].text.startswith("-"):
                return CommandEffects(Kind.READ_ONLY).touching(FileAccess.LIST, rest)
        case "printf":  # `-v` and `%n` assign to a variable.
            return read_only_if(rest and not re.search(r"^-|%[^a-zA-Z]*[hjlLtz]*n", rest[0].text))
        case "command":
            return read_only_if(rest and rest[0].text in ("-v", "-V"))
        case "test":
            return read_only_if(len(rest) == 2 and re.fullmatch(r"-[defLnrswxz]", rest[0].text))
        case "date":
            return read_only_if(all(word.text == "-u" or word.text.startswith("+") for word in rest))
        case "tar" | "zip" | "rsync" | "scp" | "ag" | "ack":
            return CommandEffects().touching(FileAccess.SEARCH, Arguments.of(rest).operands or [_CURRENT_FOLDER])
        case _ if name in _READERS:
            return _reader_effects(name, rest)
        case _ if name in _WRITERS:
            touch, harmless_options = _WRITERS[name]
            arguments = Arguments.of(rest)
            return _edits_if(arguments.has_only(harmless_options)).touching(touch, arguments.operands)
        case _ if _OTHER_READERS.fullmatch(name):
            # A file's name may follow a prefix, as in dd's `if=file` or curl's `@file`.
            values = [replace(word, text=re.sub(r"^([\w-]+=)?@?", "", word.text)) for word in rest]
            return CommandEffects().touching(FileAccess.MENTION, values)
    return CommandEffects()


def _edits_if(condition: bool) -> CommandEffects:
    return CommandEffects(Kind.EDITS if condition else Kind.OTHER)


def _reader_effects(name: str, rest: Sequence[Word]) -> CommandEffects:
    reader = _READERS[name]
    arguments = Arguments.of(rest, reader.valued)
    if name == "uniq":
        outputs = arguments.operands[1:]
    elif name == "sort":
        outputs = arguments.values("-o --output")
    else:
        outputs = []
    effects = read_only_if(not outputs and not arguments.has(reader.unsafe))
    effects.touching(FileAccess.WRITE, outputs)
    if reader.touch is None:  # Even `echo *` shows the names of files.
        effects.touching(FileAccess.LIST, [word for word in rest if word.is_match])
    elif reader.touch is FileAccess.LIST:
        effects.touching(FileAccess.LIST, arguments.operands or [_CURRENT_FOLDER])
    else:
        effects.touching(reader.touch, arguments.operands)
    effects.touching(FileAccess.READ, arguments.values(reader.reads))
    if arguments.has("--files0-from"):  # That file lists further files to read.
        effects.touching(FileAccess.READ, [UNKNOWN])
    return effects


def _search_effects(name: str, rest: Sequence[Word]) -> CommandEffects:
    own_valued = _RG_VALUED if name == "rg" else "-D"
    valued = f"{_SEARCH_VALUED} {own_valued}"
    arguments = Arguments.of(rest, valued)
    options = [option for option, _ in arguments.options]
    # An unknown option may have taken a value, and then there is no telling the pattern from the files.
    is_understood = all(option in valued.split() or _SEARCH_SWITCH.fullmatch(option) for option in options)
    has_pattern_option = any(option in ("-e", "-f", "--regexp", "--file", "--files") for option in options)
    first_is_pattern = is_understood and not has_pattern_option
    files = arguments.operands[1:] if first_is_pattern else arguments.operands

    effects = read_only_if(is_understood).touching(FileAccess.READ, arguments.values("-f --file"))
    # `values` would take `--exclude` for an abbreviation of this option.
    exclude_files = [value for option, value in arguments.options if value and option == "--exclude-from"]
    effects.touching(FileAccess.READ, exclude_files)
    is_recursive = name == "rg" or arguments.has("-r -R -d --recursive --dereference-recursive --directories")
    if not is_recursive:
        return effects.touching(FileAccess.READ, files)
    if not files or not is_understood:
        files = [*files, _CURRENT_FOLDER]
    return effects.touching(FileAccess.SEARCH, files)


def _bsd_sed_effects(rest: Sequence[Word]) -> CommandEffects | None:
    """What `sed -i '' SCRIPT FILE` does, if it is a plain edit. BSD sed takes the empty word as the backup's suffix."""
    for index, (option, suffix) in enumerate(itertools.pairwise(rest)):
        if re.fullmatch(r"-[Er]*i", option.text) and not suffix.text:
            words = [*rest[: index + 1], *rest[index + 2 :]]
            effects = _sed_effects(words)
            # GNU sed takes the empty word as the script, and SCRIPT as a file. That changes no text, except with `-n`.
            if effects.kind is Kind.EDITS and not Arguments.of(words, "-e --expression").has("-n --quiet"):
                return effects
    return None


def _sed_effects(rest: Sequence[Word]) -> CommandEffects:
    arguments = Arguments.of(rest, "-e -f --expression --file")
    scripts = arguments.values("-e --expression")
    files = arguments.operands
    if not scripts and not arguments.has("-f --file"):  # The first operand is the script.
        scripts = files[:1]
        files = files[1:]
    is_plain = (
        arguments.has_only("-n -E -r -e -i -z --quiet --expression --regexp-extended")
        and not any(re.match(r"-[nErz]*i.", word.text) for word in rest)  # A suffix names a second file.
        and all(_SED_SCRIPT.fullmatch(script.text) for script in scripts)
    )
    if arguments.has("-i -I --in-place"):
        # BSD sed takes the word after `-i` as a suffix, and so would run the first file's name as the script.
        name_could_be_script = any(re.search(r"[\s;]|^[wrW]/", file.text) for file in files)
        effects = _edits_if(is_plain and not name_could_be_script).touching(FileAccess.WRITE, files)
    else:
        effects = read_only_if(is_plain).touching(FileAccess.READ, files)
    return effects.touching(FileAccess.READ, arguments.values("-f --file"))


def _find_effects(rest: Sequence[Word]) -> CommandEffects:
    words = [word for word in rest if word.text not in ("-H", "-P", "--")]
    texts = [word.text for word in words]
    # The folders to search come before the expression. After a leading option, they cannot be told apart from it.
    folders = list(itertools.takewhile(lambda word: not word.text.startswith(("-", "(", "!")), words))
    has_leading_option = bool(texts) and re.fullmatch(r"-(O\d*|D|[EXdsx]+)", texts[0])
    outputs = [word for action, word in itertools.pairwise(words) if action.text in _FIND_WRITES]
    effects = read_only_if(_FIND_UNSAFE.isdisjoint(texts) and not has_leading_option)
    effects.touching(FileAccess.LIST, folders or [_CURRENT_FOLDER])
    return effects.touching(FileAccess.WRITE, outputs)


def _jq_effects(rest: Sequence[Word]) -> CommandEffects:
    arguments = Arguments.of(rest)
    is_plain = arguments.has_only("-r -c -e -s -S -j -M --raw-output --compact-output --sort-keys")
    # The first operand is the filter, which can read the environment or load other files.
    operands = arguments.operands
    reads_elsewhere = bool(operands) and re.search(r"\b(env|ENV|import|include|modulemeta)\b", operands[0].text)
    files = operands[1:] if is_plain else operands  # With other options, the first operand may be a file too.
    return read_only_if(is_plain and not reads_elsewhere).touching(FileAccess.READ, files)


def _copy_effects(name: str, rest: Sequence[Word]) -> CommandEffects:
    arguments = Arguments.of(rest, "-t --target-directory")
    paths = [*arguments.operands, *arguments.values("-t --target-directory")]
    sources = paths[:-1]
    effects = _edits_if(arguments.has_only("-r -R -f -v -n -p -a --recursive --force"))
    effects.copies = [(source, paths[-1]) for source in sources]
    effects.touching(FileAccess.SEARCH, sources)
    if name == "mv":
        effects.touching(FileAccess.REMOVE, sources)
    return effects
