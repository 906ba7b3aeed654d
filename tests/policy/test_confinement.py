import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pillion.config.sandbox import survey
from pillion.policy import hosts
from pillion.policy.paths.path_policy import PathPolicy
from pillion.policy.permissions import Grants, Permissions
from pillion.policy.sandbox import denied_files
from pillion.policy.sandbox.settings import SandboxSettings, lasting_sandbox
from pillion.policy.settings.files import Settings
from pillion.policy.settings.scope import Scope


@pytest.fixture
def root():
    (root := Path.home() / "app").mkdir(parents=True)
    return root


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def book(root, *denied):
    return Permissions(root, Scope(root, Path.home() / ".claude", denied), Grants()).book()


def test_a_faulty_setting_names_its_line_and_drops_only_itself(root):
    text = """\ufeff{"sandbox": {
      "enabled": "yes",
      "netwrok": {},
      "network": {"allowedDomains": ["https://a.org/", "b.org"], "deniedDomains": "c.org",
        "socksProxyPort": 1080},
      "filesystem": {"denyRead": [7, "~/notes/**"]}, "credentials": []
    }}"""
    write(root / ".claude/settings.json", text.replace("\n", "\r\n"))

    found = [(item.name, item.origin.partition(":")[2], item.standing) for item in survey(book(root))]
    assert found == [
        ("enabled", "2", "loaded"),
        ("netwrok", "3", "skipped"),
        ("network.allowedDomains", "4", "skipped"),
        ("network.allowedDomains: b.org", "", "untrusted"),
        ("network.deniedDomains: c.org", "", "loaded"),
        ("network.socksProxyPort", "5", "unsupported"),
        ("filesystem.denyRead", "6", "skipped"),
        (f"filesystem.denyRead: {Path.home()}/notes", "", "loaded"),
        ("credentials", "6", "skipped"),
    ]
    assert SandboxSettings(book(root)).is_on


def test_a_repository_that_is_not_trusted_cannot_turn_it_off(root):
    write(Path.home() / ".claude/settings.json", '{"sandbox": {"enabled": true}}')
    write(root / ".claude/settings.local.json", '{"sandbox": {"enabled": false, "failIfUnavailable": false}}')

    confinement = SandboxSettings(book(root))
    assert confinement.is_on
    assert confinement.switch("failIfUnavailable", True)


def test_nothing_rides_along_with_an_excluded_command(root):
    write(Path.home() / ".claude/settings.json", json.dumps({"sandbox": {"excludedCommands": ["docker", "git push*"]}}))
    outside = ["docker", "docker ps 2>/dev/null", "cd a && docker ps && git push"]
    inside = ["dockerd", "docker ps; make", "docker $(make)", "PATH=. docker", "docker ps > ~/x", "./docker", "cd a"]

    assert [one for one in outside + inside if SandboxSettings(book(root)).excludes(one, root)] == outside


@pytest.mark.slow
def test_the_walk_finds_just_what_the_gate_denies(root):
    names = ("a", "b", "x.key")
    files = [
        root.joinpath(*parts)
        for one in "ab"
        for parts in [(one, "x.key"), *((one, two, three) for two in "ab" for three in names)]
    ]
    for file in files:
        write(file)
    segments = st.lists(st.sampled_from([*names, "*", "**", "*.KEY", "{a,b}"]), min_size=1, max_size=3)
    starts = st.sampled_from(["", "/", "./", "!", "~/", "~/app/", "../", f"/{root}/"])
    rules = st.builds(
        lambda start, parts, end: f"Read({start}{'/'.join(parts)}{end})", starts, segments, st.sampled_from(["", "/"])
    )

    @settings(max_examples=150)
    @given(st.lists(rules, min_size=1, max_size=3))
    def agree(denied):
        rules = book(root, *denied)
        judge, found = PathPolicy(rules.files, root, [rules.scope]), denied_files.take_census(rules, [root]).unreadable
        assert [one for one in files if found & {one, *one.parents}] == [one for one in files if judge.denial(one)]

    agree()


def test_the_walk_says_when_it_stopped_short_and_never_does_so_in_the_workspace(root, monkeypatch):
    monkeypatch.setattr(denied_files, "MAX_OUTSIDE", 1)
    for file in (root / "a/b/c/x.key", Path.home() / "other/deep/x.key"):
        write(file)

    found = denied_files.take_census(book(root, "Read(~/**/x.key)"), [root])
    assert (found.unreadable, found.is_whole) == ({root / "a/b/c/x.key"}, False)


def test_a_folder_that_cannot_be_listed_is_shut_whole(root, monkeypatch):
    write(root / "a/x.key")
    monkeypatch.setattr(os, "access", lambda path, _: path != str(root / "a"))  # Root can list any.
    assert denied_files.take_census(book(root, "Read(*.key)"), [root]).unreadable == {root / "a"}


def test_patterns_of_hosts():
    names = ["a.org", "x.a.org", "x.y.a.org", "xa.org", "a.org.evil.test", "a.com"]

    def covered(pattern):
        return [name for name in names if hosts.covers(pattern, name)]

    assert covered("A.org.") == ["a.org"]
    assert covered("*.a.org") == ["x.a.org", "x.y.a.org"]
    assert covered("a.*") == ["a.org", "a.com"]
    assert covered("*") == names
    assert hosts.covers("bücher.example", hosts.canonical("BÜCHER.example"))
    assert hosts.covers("*.bücher.example", hosts.canonical("a.bücher.example"))
    for odd in ("", "0x7f.1", "2130706433", "010.0.0.1", "a b", "a..org", "a.org/x"):
        assert not hosts.is_pattern(odd)


def test_a_private_address_needs_to_be_named():
    """These are only compared, never dialled."""
    private = ["10.0.0.1", "192.168.1.1", "100.64.0.1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1"]
    near = ["127.0.0.1", "::1", "::ffff:127.0.0.1", "169.254.1.1", "fe80::1%lo", "0.0.0.0", "224.0.0.1"]

    def reached(host, *allowed):
        return [one for one in ["8.8.8.8", *private, *near] if hosts.may_reach(host, one, allowed)]

    assert reached("wiki.example", "*", "*.example") == ["8.8.8.8"]
    assert reached("wiki.example", "wiki.example") == ["8.8.8.8", *private]
    assert reached("localhost", "localhost") == ["8.8.8.8", *private, *near[:3]]
    assert reached("127.0.0.1", "127.0.0.1")[-2:] == ["127.0.0.1", "::ffff:127.0.0.1"]


def test_a_session_keeps_only_what_narrows_from_a_flag():
    narrowing = {"enabled": True, "network": {"deniedDomains": ["a.org"]}}
    given = narrowing | {"excludedCommands": ["sh"], "filesystem": {"allowWrite": ["/"]}, "failIfUnavailable": False}

    assert lasting_sandbox(Settings("a flag", values={"sandbox": given})) == {"sandbox": narrowing}
    assert lasting_sandbox(Settings("a flag", values={"sandbox": {"enabled": False}})) == {}
