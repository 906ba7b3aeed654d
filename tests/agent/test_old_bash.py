"""Here-documents inside `$(…)`. On a Mac these run under the real bash 3.2, and anywhere that PATH leads to one."""

import os
import subprocess

import pytest

from pillion.agent.tools.heredocs import TEXTS_VARIABLE, with_texts_apart
from pillion.agent.tools.jobs import Jobs

MESSAGE = 'Keep the user\'s "text" :)\n\n1) `ls` $(ls) $HOME \\n \\\n\tcafé #'
COMMANDS = {
    f"printf %s \"$(cat <<'EOF'\n{MESSAGE}\nEOF\n)\"": MESSAGE,
    'a=$(cat <<EOF\nit\'s\nEOF\n); b=$(cat <<"E"\n(\nE\n); printf %s "$a$b$#"': "it's(0",
    "printf %s \"$(cat <<-'E' | tr a-z A-Z\n\tit's\n\t\tso\n\tE\n)\"": "IT'S\nSO",
    "printf %s \"$(wc -l <<'E' | tr -d ' '\nit's\n\nE\n)\"": "2",
}


@pytest.mark.parametrize(("command", "output"), COMMANDS.items())
async def test_the_text_arrives_as_it_was_written(tmp_path, command, output):
    job = await Jobs().start(command, tmp_path, {"PATH": os.environ["PATH"]})
    await job.finished.wait()
    assert (job.take_output(), job.status) == (output, 0)


@pytest.mark.parametrize(("command", "output"), COMMANDS.items())
def test_the_form_for_old_bash_holds_none_of_the_text_and_does_the_same(command, output):
    rewritten, texts = with_texts_apart(command)
    assert texts
    assert not [text for text in texts if f"\n{text}\n" in rewritten]
    script = f'{TEXTS_VARIABLE}=("$@"); set --; {rewritten}'
    assert subprocess.check_output(["bash", "-c", script, "bash", *texts]).decode() == output


@pytest.mark.parametrize(
    "command",
    ["cat <<'E'\nit's $(x)\nE", 'echo "$(cat <<E\n$HOME\nE\n)"', "echo '$(cat <<E\nx\nE\n)'", 'echo "$(cat <<E'],
)
def test_other_commands_are_left_as_they_are(command):
    assert with_texts_apart(command) == (command, [])
