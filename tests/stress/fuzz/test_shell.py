"""Our reading of a command against bash's. No word here names a real program, or a path outside the test's folder."""

import contextlib
import shutil
import subprocess

import pytest

from pillion.config.template import Template
from pillion.errors import PillionError
from pillion.policy.calls import Call, Decision, Effect, Mode
from pillion.policy.permissions import Grants, Permissions
from pillion.policy.settings.scope import Scope
from tests.kit.mutants import ODD, given, rounds
from tests.kit.waiting import PATIENCE

pytestmark = pytest.mark.slow
TOKENS = [
    *" \n\t;&|()<>'\"`\\#$!{}[]=*?,-", " ", " ", "zok", "zok ", "zbad", " zbad ", "&&", "||", "$(", "${z", "${z:-",
    "<(", ">(", "$'", '$"', "\\\n", "<<Z\n", "<<'Z'\n", "\nZ\n", "<<<", ">&2", "2>", "z=", "[[ ", " ]]", "$(zbad)",
    "$((", "`zbad`", "; zbad", "\nzbad", ">zfile",
]  # fmt: skip
SAMPLES = [
    "zok z 'zbad; zbad' \"zbad\"", "zok && zok | zok # zbad", "zok <<'Z'\n$(zbad)\nZ\n", "zok \\; zbad",
    'zok "$(zok zbad)" \\$zbad', "if zok; then zok zbad; fi", "for z in zbad; do zok $z; done", "{ zok zbad; }",
    "case z in zbad) zok;; esac", "zok '`zbad`' \"\\`zbad\\`\"", "zok <<Z\nzbad\nZ\nzok '>zfile'", "(zok; zok) 2>&1",
]  # fmt: skip
PRELUDE = 'FUNCNEST=3; zok() { :; }; zbad() { : >ran; }; trap wait EXIT; eval -- "$1"'


def spliced(chance, text):
    for _ in range(chance.randint(1, 4)):
        at = chance.randint(0, len(text))
        piece = chance.choice(TOKENS if chance.random() < 0.95 else ODD[1:-1])
        text = text[:at] + piece + text[at + chance.choice([0, 0, 1]) :]
    return text


def left_by(command, folder):
    """The files that it made. `zbad` makes one."""
    arguments = [shutil.which("bash"), "-c", PRELUDE, "bash", command]
    subprocess.run(arguments, cwd=folder, env={"PATH": str(folder)}, input=b"", capture_output=True, timeout=PATIENCE)
    made = list(folder.iterdir())
    for file in made:
        file.unlink()
    return [file.name for file in made]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path.resolve() / "app").mkdir()
    return folder


def test_a_command_that_one_rule_allows_runs_nothing_else_and_writes_nothing(folder):
    permissions, allowed = Permissions(folder, Scope(folder), Grants(("Bash(zok *)",))), 0
    for chance in rounds(800):
        with given(spliced(chance, chance.choice(SAMPLES))) as command:
            call = Call("Bash", Effect.RUNS, command=command, cwd=folder)
            if permissions.decide(call, Mode.DEFAULT).decision is Decision.ALLOW:
                allowed += 1
                assert left_by(command, folder) == []
    assert allowed > 100
    assert left_by("zok $(zbad)", folder) == ["ran"]


def test_no_argument_adds_a_command_to_a_skills_inline_one(folder):
    commands = [
        "zok $0",
        'zok "z $ARGUMENTS"',
        "zok '$0' $1",
        'zok "$(zok "$0")"',
        "zok <<Z\n$0\nZ",
        "zok # $0\nzok $1",
    ]
    commands += ["zok ${z:-$0}", 'zok "${z:-$0}"', "zok \"${z:-'$0'}\"", "zok $(($0))", "zok $[$0]", "zok \"'$0'\""]
    commands += ["[[ $0 -eq 1 ]]", "z[$0]=1", "z=1; zok ${z:$0}", "zok ${z[$0]}"]
    for chance in rounds(400):
        command, words = chance.choice(commands), spliced(chance, chance.choice(["z", "z[$(zbad)]"]))
        with given((command, words)), contextlib.suppress(PillionError):
            assert left_by(Template.of(f"```!\n{command}\n```").filled(words, {})[1].command, folder) == []
