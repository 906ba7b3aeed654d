from pathlib import Path

import pytest

from pillion.policy.subject_paths import named_files


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ('cat "my notes.txt" | head', "my notes.txt"),
        ("cat $HOME/.aws/credentials", "~/.aws/credentials"),
        ('cat "$PWD/sub/notes.txt"', "sub/notes.txt"),
        ("git show HEAD:.env", ".env"),
        ("echo `cat .env`", ".env"),
        ("(cd sub && cat notes.txt)", "sub/notes.txt"),
        ("sh -c 'cd sub; cat < notes.txt'", "sub/notes.txt"),
        ("cat .en*", ".env"),
        ("cat sub/*.txt", "sub/notes.txt"),
        ("cat sub/{a,notes}.txt", "sub/notes.txt"),
        ("python -c \"print(open('.env').read())\"", ".env"),
        ("cat .env ((( \0 \ud800", ".env"),
        (f"echo {'a' * 20_000}; cat gone.txt", "gone.txt"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_command_names_a_file_however_it_is_spelled(tmp_path, command, name):
    (tmp_path / "sub").mkdir()
    for file in (".env", "sub/notes.txt", "other.txt"):
        (tmp_path / file).touch()
    found = set(named_files(command, [tmp_path], is_command=True))
    assert tmp_path / Path(name).expanduser() in found
    assert tmp_path / "other.txt" not in found
