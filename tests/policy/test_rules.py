"""Verdicts are model-labelled from Claude Code's public documentation of permission rules."""

import json
import os
from pathlib import Path

import pytest

from pillion.policy.paths.path_policy import DenialKind, PathPolicy
from pillion.policy.settings import layers, lint
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.scope import Scope

FILES = {
    "project": "shop/.claude/settings.json",
    "local": "shop/.claude/settings.local.json",
    "user": ".claude/settings.json",
    "own project": "shop/.pillion/settings.json",
    "own user": ".config/pillion/settings.json",
    "subfolder": "shop/api/.claude/settings.json",
}


@pytest.fixture
def home(monkeypatch):
    monkeypatch.setenv("PILLION_HOME", str(Path.home() / ".config/pillion"))
    (Path.home() / "shop").mkdir(parents=True)
    return Path.home()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def deny(home, source, *rules):
    write(home / FILES[source], {"permissions": {"deny": rules}})


def judge(home, start="shop", arguments=()):
    return PathPolicy(SettingsFiles(), home / "shop", [Scope.of(home / start, {"HOME": str(home)}, arguments)])


def denied(home, paths, **agent):
    """Those of `paths`, relative to the project, that are denied."""
    return [path for path in paths if judge(home, **agent).denial(home / "shop" / path)]


@pytest.mark.parametrize(
    ("source", "rule", "caught", "spared"),
    [
        ("project", "Read(.env)", [".env", "x/y/.env"], ["live.env", ".envrc", "../blog/.env", "../shop2/.env"]),
        ("user", "Read(.env)", ["web/.env"], ["../.env"]),
        ("own user", "Read(.env)", [".env"], ["env"]),
        ("own project", "Read(/keys)", ["keys/a"], ["x/keys/a"]),
        ("project", "Read(**/.env)", [".env", "x/y/.env"], ["../.env"]),
        ("project", "Read(./.env)", [".env", "x/.env", ".ENV"], ["../.env"]),
        ("local", "Read(./.env.*)", [".env.test"], [".env"]),
        ("project", "Read(.env*)", [".env", ".env.test"], ["a.env"]),
        ("project", "Read(*.env)", ["ops/live.env"], ["live.env.old"]),
        ("user", "Read(//**/.env)", [".env", "/srv/.env"], ["a.env"]),
        ("project", "Read(//srv/db/**)", ["/srv/db/a/b.conf"], ["/srv/dbs/b.conf", "srv/db/a"]),
        ("project", "Read(/etc/hosts)", ["etc/hosts"], ["/etc/hosts"]),
        ("project", "Read(/vault/**)", ["vault/a/b"], [".claude/vault/b", "x/vault/b"]),
        ("local", "Read(/vault/**)", ["vault/k"], ["x/vault/k"]),
        ("user", "Read(/vault/**)", ["../.claude/vault/k"], ["vault/k", "../vault/k"]),
        ("project", "Read(~/.ssh/**)", ["../.ssh/config"], [".ssh/config"]),
        ("user", "Read(~/Papers/*.pdf)", ["../Papers/a.pdf"], ["../Papers/old/a.pdf"]),
        ("user", "Read(~/.zshrc)", ["../.zshrc"], [".zshrc"]),
        ("project", "Read(vault/**)", ["vault/k", "x/vault/k"], ["myvault/k", "../vault/k"]),
        ("project", "Read(web/parts/**)", ["web/parts/ui/a.ts"], ["vendor/web/parts/a.ts"]),
        ("project", "Read(/src/**/*.ts)", ["src/a.ts", "src/a/b/c.ts"], ["src/a/b/c.js", "x/src/a.ts"]),
        ("project", "Read(src/*.ts)", ["src/a.ts"], ["src/a/b.ts"]),
        ("project", "Read(node_modules)", ["node_modules/x/index.js"], ["node_modules2/x"]),
        ("project", "Read(build/)", ["build/a", "x/build/a"], ["build"]),
        ("project", "Read(key?.pem)", ["key1.pem"], ["key.pem", "key12.pem"]),
        ("project", "Read(day[0-9].txt)", ["day7.txt"], ["dayx.txt"]),
        ("project", "Read(app/[id]/key)", ["app/[id]/key", "app/i/key"], ["app/x/key"]),
        ("project", "Read(day[[:digit:]].txt)", ["day7.txt"], ["dayx.txt"]),
        ("project", f"Read({'*a' * 20}*b)", ["a" * 20 + "b"], ["a" * 200]),
        ("project", f"Read({'**/a/' * 20}b)", ["a/" * 20 + "b"], ["a/" * 60 + "c"]),
        ("project", f"Read({'{a,b}' * 30})", ["ab" * 15], []),
        ("project", "Read(odd[name)", ["odd[name"], ["oddname"]),
        ("project", "Read(#notes)", ["#notes"], ["notes"]),
        ("project", "Read(./Taxes (2025)/**)", ["Taxes (2025)/q1.csv"], ["Taxes/q1.csv"]),
        ("project", "Read(*.{pem,crt})", ["a.pem", "x/a.crt"], ["a.txt"]),
        ("project", "Read(../blog/**)", ["../blog/a"], ["blog/a"]),
        ("project", "Read(caf\u00e9)", ["cafe\u0301"], ["cafe"]),
        ("project", "Read(.env", [".env"], ["a"]),
        ("project", "Read", ["README.md", "/srv/a"], []),
        ("project", "*", ["README.md"], []),
        ("project", "Edit(.env)", [], [".env"]),
        ("project", "Grep(.env)", [], [".env"]),
        ("subfolder", "Read(/key)", ["api/key"], ["key", "api/x/key"]),
        ("subfolder", "Read(.env)", ["api/.env", "api/x/.env"], [".env"]),
    ],
)
def test_a_rule_catches_what_it_names_and_no_more(home, source, rule, caught, spared):
    deny(home, source, rule)
    assert denied(home, caught + spared) == caught


def test_one_slash_is_not_absolute_even_for_the_projects_own_path(home):
    deny(home, "project", f"Read({home}/shop/key.pem)")
    assert denied(home, ["key.pem"]) == []


@pytest.mark.parametrize(
    ("rules", "caught", "spared"),
    [
        (["*.env", "!demo.env"], ["x/live.env"], ["x/demo.env"]),
        (["!demo.env", "*.env"], ["demo.env"], []),
        (["vault/**", "!vault/readme"], ["vault/readme"], []),
        (["vault/*", "!vault/readme"], ["vault/key"], ["vault/readme"]),
        (["*.env", "!demo"], ["demo/live.env"], []),
        (["/live.env", "!live.env"], ["live.env"], []),
        (["~/notes/**", "!~/notes/open/**"], ["../notes/open/a"], []),
    ],
)
def test_negation_exempts_only_from_earlier_relative_rules(home, rules, caught, spared):
    deny(home, "project", *(f"Read({rule})" for rule in rules))
    assert denied(home, caught + spared) == caught


def test_negation_stays_within_its_file(home):
    deny(home, "user", "Read(./.env)")
    deny(home, "project", "Read(!.env)")
    assert denied(home, [".env"]) == [".env"]


def test_a_path_is_denied_by_any_name_on_the_way_to_it(home):
    deny(home, "project", "Read(.env)", "Read(/vault/**)")
    shop = home / "shop"
    (shop / "stash").mkdir()
    for name, target in {".env": "real.txt", "alias": ".env", "vault": "stash", "loop": "loop", "up": "x/y"}.items():
        (shop / name).symlink_to(target)
    paths = ["alias", "real.txt", "vault/k", "stash/k", "loop", "x/../.env", "up/../../vault/k"]
    assert denied(home, [*paths, "other.txt"]) == paths


def test_an_agents_own_flags_and_start_folder_add_rules(home):
    write(home / "team/rules.json", {"permissions": {"deny": ["Read(/plan)"]}})
    deny(home, "user", "Read(data/raw)")
    arguments = ["--disallowedTools", "Bash(git *),Read(a b)", "Read(c)", "--settings", str(home / "team/rules.json")]
    arguments += ['--settings={"permissions": {"deny": ["Read(/d)"]}}']
    paths = ["api/a b", "api/c", "../team/plan", "api/d", "api/data/raw", "data/raw"]
    assert denied(home, [*paths, "c", "d"], start="shop/api", arguments=arguments) == paths


def test_managed_settings_hold(home, monkeypatch):
    monkeypatch.setattr(layers, "MANAGED_FOLDER", home / "managed")
    write(home / "managed/managed-settings.json", {"permissions": {"deny": ["Read(a)"]}})
    write(home / "managed/managed-settings.d/10.json", {"permissions": {"deny": ["Read(b)"]}})
    assert denied(home, ["a", "b", "c"]) == ["a", "b"]


def test_a_worktree_obeys_its_main_checkouts_local_settings(home):
    write(home / "main/.claude/settings.local.json", {"permissions": {"deny": ["Read(a)"]}})
    write(home / "main/.git/worktrees/shop/commondir", b"../..\n")
    write(home / "shop/.git", f"gitdir: {home}/main/.git/worktrees/shop\n".encode())
    assert denied(home, ["a", "b"]) == ["a"]


@pytest.mark.parametrize("name", [".git", "linked/commondir", "linked/gitdir"])
def test_a_pipe_among_gits_files_hangs_nothing(home, name):
    write(home / "shop/.git", b"gitdir: linked\n")
    write(home / "shop/linked/gitdir", b"../.git\n")
    (home / "shop" / name).unlink(missing_ok=True)
    os.mkfifo(home / "shop" / name)
    deny(home, "project", "Read(a)")

    assert denied(home, ["a", "b"]) == ["a"]
    assert layers.main_checkout(home / "shop", must_be_mutual=True) == home / "shop"


CLEAN = '{\n  "permissions": {\n    "deny": ["Read(//x//y)", "Read(a)"]\n  }\n}\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("{\n", '{ // it\'s "ours"\n /* a\n b */').encode(),
        CLEAN.replace('"]', '", /* last */ ],').encode(),
        CLEAN.replace("]\n", '], "deny": []\n').encode(),
        CLEAN.replace("{\n", "{ // caf\xe9\n", 1).encode("latin-1"),
    ],
)
def test_settings_as_people_save_them_give_the_same_verdicts(home, saved):
    write(home / FILES["project"], saved)
    assert denied(home, ["a", "/x/y", "b"]) == ["a", "/x/y"]


@pytest.mark.parametrize("saved", [b"", b"\xef\xbb\xbf \n", b"// nothing yet\n"])
def test_empty_settings_deny_nothing(home, saved):
    write(home / FILES["project"], saved)
    assert denied(home, ["a"]) == []


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b'{\n"permissions": {\n"deny": ["Read(a)]\n}}', "line 3: a string is not closed"),
        (b'{\n"permissions": {\n"deny": "Read(a)"\n}}', "line 3: `deny` must be a list"),
        (b'{"permissions": {"deny": ["Read(caf\xe9)"]}}', "line 1: the text is not UTF-8"),
        (b"[]", "line 1: settings must be an object"),
        (b"[" * 100_000, "too deeply nested"),
    ],
)
def test_broken_settings_withhold_everything_and_name_the_line(home, saved, cause):
    write(home / FILES["local"], saved)
    denial = judge(home).denial(home / "shop/anything")
    assert denial.ground is DenialKind.BROKEN
    assert "settings.local.json" in denial.reason
    assert cause in denial.reason


def test_a_dangling_link_is_broken_settings(home):
    (home / "shop/.claude").mkdir()
    (home / FILES["project"]).symlink_to("gone.json")
    assert judge(home).denial(home / "shop/a").ground is DenialKind.BROKEN


def test_rules_do_not_lapse_while_their_file_is_being_saved(home):
    files, path = SettingsFiles(), home / FILES["project"]
    deny(home, "project", "Read(a)")
    rules = files.load(path)
    path.write_bytes(b"")
    assert files.load(path) == rules


def test_only_the_users_own_setting_lets_sensitive_files_into_automatic_context(home):
    paths = [home / "shop/.env.local", home / "shop/deploy/id_rsa", home / "blog/a.py", None]
    write(home / FILES["own project"], {"withholdSensitiveFiles": False})
    grounds = [judge(home).withheld(path).ground for path in paths]
    assert grounds == [DenialKind.SECRET, DenialKind.SECRET, DenialKind.OUTSIDE, DenialKind.UNNAMED]
    write(home / FILES["own user"], {"withholdSensitiveFiles": False})
    assert [judge(home).withheld(path) for path in paths] == [None] * 4


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("Read(/etc/hosts)", "Read(//etc/hosts)"),
        ("Grep(.env)", "Read(.env)"),
        ("Write(.env)", "Edit(.env)"),
        ("read(.env)", "case-sensitive"),
        (".env", "Read(.env)"),
        ("Read($HOME/.ssh)", "not expanded"),
        ("Read(conf\\keys)", "backslash"),
        ("Read(!a)", "only exempts"),
        ("Read(file_path=**/*.cert)", "Write Read(**/*.cert)"),
        ('Edit(path: "keys/**")', "Write Edit(keys/**)"),
        ("Bash(command:rm *)", "Write Bash(rm *)"),
        ("Bash(git:* push)", "Write Bash(git * push)"),
        ("bash(rm *)", "Write Bash(rm *)"),
        ("read_file(.env)", "Write Read(.env)"),
        ("Read(file:///etc/hosts)", "Write Read(//etc/hosts)"),
        ("Read(secrets:*)", "Write Read(secrets*)"),
        ("Read(C:/keys/**)", "Read(//mnt/c/keys/**)"),
        ("Read(%USERPROFILE%/.ssh)", "not expanded"),
        ("Read(~bob/.ssh)", "only ~/"),
        ("Read(.*\\.pem$)", "regular expression"),
        ("Read(*.@(pem|key))", "extended glob"),
        ("Read(.env, *.pem)", "one path"),
        ("Read(.env), Read(*.pem)", "one rule"),
        ("Read(.env) # keys", "after the closing"),
        *[(f"Read({path})", None) for path in ("*.{pem,.key}", "app/(auth)/**", "year=2024/**", ".*", "a, b.txt")],
        *[(rule, None) for rule in ("Bash(command:*)", "Bash(command -v *)", "Bash(npm run test:*)", "mcp__db")],
        ("Read(.env)", None),
        ("Read(/not-made-yet/**)", None),
        ("Bash(rm *)", None),
    ],
)
def test_a_rule_that_can_never_match_gets_advice(home, rule, advice):
    deny(home, "project", rule)
    _, layer, *_ = layers.folder_layers(home / "shop")
    found = [why for _, why in lint.dead_rules(layer, layer.load(SettingsFiles()))]
    assert [advice in why for why in found] == [True] * bool(advice)
