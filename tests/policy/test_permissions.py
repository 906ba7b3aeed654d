"""Verdicts are model-labelled. Shell commands here are only parsed, never run."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from pillion.errors import PillionError
from pillion.policy.calls import Call, Effect, Mode
from pillion.policy.permissions import Grants, Permissions
from pillion.policy.settings import layers
from pillion.policy.settings.scope import Scope
from pillion.policy.settings.trust import is_trusted, set_trust
from pillion.policy.shell import reach
from pillion.policy.shell.script import Script

FILES = {
    "managed": "managed/managed-settings.json",
    "local": "shop/.claude/settings.local.json",
    "project": "shop/.claude/settings.json",
    "own project": "shop/.pillion/settings.json",
    "subfolder": "shop/api/.claude/settings.json",
    "user": ".claude/settings.json",
    "own user": "own/settings.json",
}
EFFECTS = dict.fromkeys(("Read", "Grep", "Glob"), Effect.READS) | dict.fromkeys(("Edit", "Write"), Effect.EDITS)


class Shop:
    def __init__(self, home):
        self.home, self.root = home, home / "shop"
        for name in ("a.py", "src/b.py", "src/c.py", "vault/key.txt", "api/token.txt", "ops/.env", "../blog/post.md"):
            self.write(f"shop/{name}", "text\n")
        (self.root / "out").symlink_to("../blog")
        self.start()

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def settings(self, source, top=None, **permissions):
        self.write(FILES[source], json.dumps({"permissions": permissions, **(top or {})}))

    def start(self, *arguments, **grants):
        scope = Scope.of(self.root, {"HOME": str(self.home)}, arguments)
        self.permissions = Permissions(self.root, scope, Grants(**grants))

    def use(self, tool, path=None, mode="default"):
        call = Call(tool, EFFECTS.get(tool, Effect.NONE), path and self.root / path)
        return self.permissions.decide(call, Mode(mode))

    def bash(self, command, mode="default"):
        return self.permissions.decide(Call("Bash", Effect.RUNS, command=command, cwd=self.root), Mode(mode))

    def in_every_mode(self, tool, subject):
        """The verdicts in default, acceptEdits, plan and bypassPermissions."""
        rulings = [self.bash(subject, mode) if tool == "Bash" else self.use(tool, subject, mode) for mode in Mode]
        for mode in (Mode.DONT_ASK, Mode.AUTO):  # They differ only in what becomes of a question.
            assert rulings.pop(list(Mode).index(mode)).decision == rulings[0].decision
        return " ".join(ruling.decision for ruling in rulings)


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setenv("PILLION_HOME", str(Path.home() / "own"))
    monkeypatch.setattr(layers, "MANAGED_FOLDER", Path.home() / "managed")
    return Shop(Path.home())


def commands(table):
    """Commands that a line break or ` · ` separates. `↵` is a line break inside one."""
    return [one.strip().replace("↵", "\n") for line in table.strip().splitlines() for one in line.split(" · ")]


FREE, EDIT = "allow allow allow allow", "ask allow deny allow"
LOOK, OTHER = "ask ask ask allow", "ask ask deny allow"
VERDICTS = {
    FREE: r"""
    ls · ls -la src · pwd · cat a.py | wc -l · head -n 5 a.py && tail -3 a.py · echo "a; rm b" 'c $(d)' · ls src/*
    cat src/*.py · cat src/{b,c}.py · grep -rn /api/ src · rg -n -g '*.py' x src · grep -c x a.py 2>/dev/null
    find . -name '*.py' -type f · sed -n '1,5p;/x/p' a.py · sed 's/a[0-9]/b/g' a.py · cut -d / -f1 a.py | sort -u
    git status · git log --oneline -5 · git --no-pager diff --stat · git branch -a · cd src && git status
    cd src && cat ../a.py · timeout 5 ls · NO_COLOR=1 ls · ls 2>&1 · wc -l < a.py · ls # rm a · ls \↵  src
    cat <<'E'↵$(rm a)↵E · [ -f a.py ] && cat a.py · command -v rg · (cd src; ls) · jq -r .a a.py · git diff
    """,
    EDIT: r"""
    mkdir -p x/y · touch new · rm a.py · rm -rf src · mv a.py src · cp a.py b.py · sed -i s/a/b/ a.py
    sed -i '' s/a/b/ a.py · sed -i "" -e /x/d a.py · sed -Ei '' '/x/d' a.py
    echo x > new · ls && echo x >> a.py · ls | tee log · cd src && echo x > ../new · cat <<E > new↵text↵E · > new
    """,
    LOOK: r"""
    cat ../blog/post.md · cat out/post.md · ls ~ · cd .. && ls · wc < ../blog/post.md · cat ../b*/post.md
    grep -r x ops · rg x · cat ops/.e* · diff -r ops src · grep -f ../blog/post.md a.py · cat {a.py,../blog/post.md}
    git diff --no-index a.py ../blog/post.md · cd src; cat ../a.py · echo ../blog/*
    """,
    OTHER: r"""
    ping -c1 example.test · dig example.test · curl example.test · git fetch · git remote show origin · ssh box ls
    cat < /dev/tcp/example.test/80 · git ls-remote · npm test · ./ls · ls; make · ls & make · ls↵make · ls↵\make
    echo $(make) · echo `make` · cat <(make) · echo "$(make)" · cat <<E↵$(make)↵E · cat <<-E↵	`make`↵E
    cat <<E && make↵x↵E · cat <<< "$(make)" · if ls; then make; fi · ls() { make; }; ls · echo ${a:-`make`}
    find . -exec make \; · find . -delete · find . -fprint x · sort -o x a.py · sort -ro x a.py · sort --out=x a.py
    sort --compress-program=make a.py · uniq a.py x · rg --pre make x src · rg --pre=make x src · rg -z x src
    git -c core.pager=make log · git log --output=x · git diff --ext-diff · git grep -Omake x · git branch new
    git branch -D old · git tag v1 · git stash · git -C src status · sed 'w x' a.py · sed 's/a/b/e' a.py
    sed -n '1e make' a.py · sed 's/[/]/p;s/w x/g/' a.py · sed -f a.py a.py · tree -o x · date -s now · jq -n env
    PATH=. ls · PATH=.; ls · export PATH=. · for PATH in .; do ls; done · printf -v PATH . · LD_PRELOAD=x ls
    echo $TOKEN · cat $f · $run · echo $((x)) · [[ x -eq 1 ]] · [ a > b ] · echo a | xargs cat · env · ls "
    sed -i '' 'w x' a.py · sed -i '' s/a/b/ ../blog/post.md · sed -n -i '' /x/p a.py · sed -i '' s/a/b/ .envrc
    bash -c ls · sudo ls · ls && · rm ../blog/post.md · touch out/x · cp a.py .. · echo x > ~/x · echo x > $f
    touch .git/hooks/pre-commit · echo x > .pillion/settings.json · mv a.py .envrc · rm -r .claude · cd - && ls
    ls {PATH}>/dev/null; ls · sed -i.bak s/a/b/ a.py · sort > /dev/null -o x · echo a\↵#; make
    """,
    "ask ask deny ask": "rm -rf / · rm -rf ~ · rm -rf . · rm -rf .. · rm -rf /usr · rm -r $HOME · rm -r ~/*",
}


@pytest.mark.parametrize(("command", "verdicts"), [(one, key) for key in VERDICTS for one in commands(VERDICTS[key])])
def test_what_each_mode_makes_of_a_command(shop, command, verdicts):
    assert shop.in_every_mode("Bash", command) == verdicts


@pytest.mark.parametrize(
    ("tool", "path", "verdicts"),
    [
        *[("Read", path, FREE) for path in ("a.py", "ops/.env", ".git/config", None)],
        *[("Grep", path, LOOK) for path in ("..", "out", "../shop2", "out/../x")],
        *[("Write", path, EDIT) for path in ("a.py", "new/b.py", ".gitignore", ".claude/worktrees/w/a.py")],
        *[("Edit", path, OTHER) for path in ("../x", "out/x", ".git/config", "src/.Pillion/x", ".mcp.json")],
        ("Read", "a\0b", "deny deny deny deny"),
        ("AskUserQuestion", None, FREE),
    ],
)
def test_what_each_mode_makes_of_a_tool(shop, tool, path, verdicts):
    assert shop.in_every_mode(tool, path) == verdicts


@pytest.mark.parametrize(
    "command",
    commands(r"""
    cat vault/key.txt · head -1 ./src/../vault/key.txt · sed -n p vault/key.txt · wc < vault/key.txt · ls vault
    cat v*/k* · cat "vau"lt/'key'.txt · cat va\ult/key.txt · ca\↵t vau\↵lt/key.txt · cat {src,vault}/key.txt
    cd api && cat token.txt · cd api; cat t* · (cd api && tail token.txt) · cd src && cd ../api && cat token.txt
    cd api && wc < token.txt · grep -r x . · grep -rn x · rg x api · grep --rec x · grep -r --label a x
    echo $(cat api/token.txt) · echo $(< api/token.txt) · /bin/cat api/token.txt · sudo -u me cat api/token.txt
    bash -c 'cat api/token.txt' · eval cat api/token.txt · cat ~/shop/api/token.txt · cat $HOME/shop/api/token.txt
    cp api/token.txt x · cp -r api x · mv api x · tar cf x.tar api · ln -s api/token.txt x · dd if=api/token.txt
    git show HEAD:api/token.txt · git -C api blame token.txt · grep -fapi/token.txt a.py · source api/token.txt
    echo x > api/token.txt · rm -r api · cat > /dev/null api/token.txt · cat alias · cat -- api/token.txt
    """),
)
def test_a_read_deny_holds_for_shell_commands_in_every_mode(shop, command):
    shop.settings("project", deny=["Read(/vault/**)", "Read(/api/token.txt)"])
    (shop.root / "alias").symlink_to("api/token.txt")
    shop.start(allowed=("Bash Read Edit",))
    assert shop.in_every_mode("Bash", command) == "deny deny deny deny"


@pytest.mark.parametrize(
    "command",
    commands(r"""
    cat $f · cd $d && cat token.txt · ls | xargs cat · find . -exec cat {} + · cat $'\x61' · sh -c "$x" · cat "
    cat api/toke[[:alpha:]].txt · for i in 1 2; do cat x; cd src; done · cat a{1..3}
    """),
)
def test_a_path_that_could_be_denied_asks_even_in_bypass(shop, command):
    shop.settings("project", deny=["Read(/api/token.txt)"])
    assert shop.bash(command, "bypassPermissions").decision == "ask"


@pytest.mark.parametrize("tool", EFFECTS)
@pytest.mark.parametrize("source", FILES)
def test_a_read_deny_holds_for_tools_from_any_source(shop, tool, source):
    shop.settings(source, deny=["Read(token.txt)"])
    shop.start(allowed=(tool,), sources=())
    assert shop.in_every_mode(tool, "api/token.txt") == "deny deny deny deny"
    assert FILES[source] in shop.use(tool, "api/token.txt").reason


@pytest.mark.parametrize("command", ["grep -r x api", "cat api/*"])
def test_a_denial_does_not_name_a_file_that_the_agent_did_not(shop, command):
    shop.settings("project", deny=["Read(token.txt)"])
    assert shop.bash(command).reason == "it would reach a file that Read rules deny"


def test_git_asks_before_it_could_print_a_denied_file(shop):
    shop.settings("project", deny=["Read(token.txt)"])
    for arguments in (["init", "-q"], ["add", "a.py"]):
        subprocess.run(["git", *arguments], cwd=shop.root, check=True)
    assert shop.bash("git diff").decision == "allow"
    subprocess.run(["git", "add", "api"], cwd=shop.root, check=True)
    printing = commands("git diff · git log -p · git show · git grep x · cd src && git diff · git status -v")
    quiet = commands("git diff --stat · git log · git diff -- a.py · git status")
    assert [one for one in printing + quiet if shop.bash(one).decision == "ask"] == printing


def test_git_is_not_read_only_in_a_repository_that_was_shipped_inside(shop):
    shop.write("shop/src/HEAD", "ref: refs/heads/main\n")
    assert shop.bash("cd src && git status").decision == "ask"


def test_a_wildcard_cannot_smuggle_in_a_flag(shop):
    shop.write("shop/src/-oa.py", "")
    assert shop.bash("cd src && sort *").decision == "ask"


def test_a_copy_cannot_smuggle_in_a_protected_file(shop):
    shop.write("shop/src/.envrc", "")
    shop.start(allowed=("Bash",))
    assert shop.bash("cp -r src/. .").decision == "ask"


def test_a_folder_too_large_to_check_asks(shop, monkeypatch):
    monkeypatch.setattr(reach, "_MAX_FILES", 1)
    assert shop.bash("grep -r x src").decision == "ask"


@pytest.mark.parametrize(
    ("rule", "allowed", "asked"),
    [
        ("Bash(make)", "make · ls && make · nice make · CI=1 make", "make all · make; npm i · CC=x make · ./make"),
        ("Bash(make *)", "make · make a b · timeout 9 make a · make $x", "makex · make $(npm i) · make > log"),
        ("Bash(make:*)", "make · make a 2>&1 | tail", "makex · 'make x' · sudo make"),
        ("Bash(git * main)", "git push origin main", "git push origin dev · git push; make main"),
        ("Bash(git commit *)", "git commit -m \"$(cat <<'E'↵it's `done`↵E↵)\"", "git push"),
        ("Bash(find *)", "find .", "find . -delete · find . -exec make {} +"),
        ("Bash(watch *)", "ls", "watch make"),
        ("Bash(rm *)", "rm a.py", "rm ../blog/post.md · rm -r .git · rm $x"),
        ("Bash(grep *)", "grep -r x src", "grep -r x ops · grep x ../blog/post.md"),
        ("Bash", "make > log · echo $((1+2)) · cat $x · cat ../blog/post.md", 'make " · echo > .git/config'),
        ("Edit(./log)", "ls > log", "ls > src/log"),
        ("Bash()", "ls", "make"),
        ("*", "ls", "make"),
    ],
)
def test_an_allow_rule_must_cover_every_step(shop, rule, allowed, asked):
    shop.settings("user", allow=[rule])
    verdicts = {one: shop.bash(one).decision for one in commands(allowed) + commands(asked)}
    assert verdicts == dict.fromkeys(commands(allowed), "allow") | dict.fromkeys(commands(asked), "ask")


@pytest.mark.parametrize("kind", ["deny", "ask"])
@pytest.mark.parametrize(
    "command",
    commands(r"""
    git push · ls && git  push -f · echo $(git push) · (git push) · for a in b; do git push; done · A=1 git push
    "git" pu\sh · nohup git push · /usr/bin/git push · git -C . push · sh -c 'ls; git push' · env A=1 git push
    cat <<E | git push↵x↵E · x=$(git push) · git {push,-f} · ls > $(git push) · f() { git push; }
    """),
)
def test_a_deny_or_ask_rule_fires_on_any_step_even_in_bypass(shop, kind, command):
    shop.settings("project", **{kind: ["Bash(git push *)"]})
    shop.start(allowed=("Bash(git *)",))
    ruling = shop.bash(command, "bypassPermissions")
    assert (ruling.decision, ruling.always) == (kind, ())


def test_a_variable_cannot_slip_past_a_deny_rule(shop):
    shop.start("--disallowedTools", "Bash(git push *)", allowed=("Bash",))
    assert [shop.bash(one).decision for one in ("git $x", "$x push", "git add $x")] == ["ask", "ask", "allow"]


@pytest.mark.parametrize(
    ("kind", "rule", "caught", "spared"),
    [
        ("allow", "Edit(src/**)", ["src/b.py", "src/x/y"], ["api/src/b.py", "SRC/b.py", "src/.git/x"]),
        ("allow", "Edit(*.md)", ["a.md", "src/a.md"], ["out/post.md", "../a.md"]),
        ("allow", "Edit(./a.py)", ["a.py"], ["src/a.py"]),
        ("allow", "Edit(~/blog/**)", ["../blog/post.md"], ["out/post.md"]),
        ("allow", "Edit", ["a.py", "../x"], [".pillion/x", "../own/trusted.json", "../.claude/settings.json"]),
        ("allow", "Write(a.py)", [], ["a.py"]),
        ("deny", "Edit(src/**)", ["src/b.py", "api/src/b.py"], ["a.py"]),
    ],
)
def test_edit_rules_govern_every_editing_tool(shop, kind, rule, caught, spared):
    shop.settings("user", **{kind: [rule]})
    assert [path for path in caught + spared if shop.use("Write", path).decision == kind] == caught


def test_ask_rules_outrank_allow_rules_and_modes(shop):
    shop.settings("project", ask=["Read(a.py)", "Edit(/src/**)", "TaskStop"])
    shop.start(allowed=("Read,Edit,TaskStop",))
    assert shop.in_every_mode("Bash", "cat a.py") == shop.in_every_mode("TaskStop", None) == "ask ask ask ask"
    assert shop.in_every_mode("Edit", "src/b.py") == "ask ask deny ask"


def test_plan_mode_ignores_allow_rules(shop):
    shop.start(allowed=("Bash", "Edit"))
    assert shop.bash("make", "plan").decision == shop.use("Edit", "a.py", "plan").decision == "deny"


def test_settings_behind_a_link_are_protected(shop):
    (shop.root / ".pillion").symlink_to("src")
    assert shop.use("Write", "src/settings.json", "acceptEdits").decision == "ask"


@pytest.mark.parametrize("source", ["project", "local", "own project"])
def test_a_repository_grants_nothing_before_trust(shop, source):
    top = {"cleanupPeriodDays": 0}
    shop.settings(source, top, allow=["Bash(make)"], additionalDirectories=["../blog"], defaultMode="acceptEdits")

    def granted():
        verdicts = [shop.bash("make").decision, shop.use("Read", "out/post.md").decision]
        return [*verdicts, shop.permissions.default_mode(), shop.permissions.setting("cleanupPeriodDays")]

    assert granted() == ["ask", "ask", "default", None]
    set_trust(shop.root, trusted=True)
    assert granted() == ["allow", "allow", "acceptEdits", 0]
    shop.start(sources=("user",))
    assert granted() == ["ask", "ask", "default", None]


def test_only_the_user_can_choose_bypass_and_an_administrator_can_forbid_it(shop):
    set_trust(shop.root, trusted=True)
    shop.settings("local", defaultMode="bypassPermissions")
    assert shop.permissions.default_mode() is Mode.DEFAULT
    shop.settings("user", defaultMode="bypassPermissions", allow=["Bash(make)"])
    assert shop.permissions.default_mode() is Mode.BYPASS
    shop.settings("managed", {"allowManagedPermissionRulesOnly": True}, disableBypassPermissionsMode="disable")
    assert shop.permissions.default_mode() is Mode.DEFAULT
    ruling = shop.bash("make", "bypassPermissions")
    assert (ruling.decision, ruling.always) == ("ask", ())


def test_added_folders_are_working_directories_and_a_setting_fences_off_the_rest(shop):
    shop.start(add_dirs=(shop.home / "blog",))
    shop.settings("project", blockReadsOutsideWorkingDirectories=True)
    assert shop.in_every_mode("Edit", "out/post.md") == EDIT
    assert shop.use("Read", "../x", "bypassPermissions").decision == "deny"


def test_the_highest_layer_gives_a_setting(shop):
    assert shop.permissions.setting("model") is None
    for source in ("user", "own user", "project", "own project", "local", "managed"):
        shop.settings(source, {"model": source})
        assert shop.permissions.setting("model") == source


def test_a_bare_deny_removes_a_tool(shop):
    shop.start("--disallowedTools", "Bash(*),Task*,Read(a.py) mcp__db")
    tools = ["Bash", "TaskStop", "mcp__db__query", "Read", "mcp__dbx__query"]
    assert shop.permissions.removed(tools) == set(tools[:3])
    assert shop.in_every_mode("TaskStop", None) == "deny deny deny deny"


def test_broken_settings_deny_everything_until_they_are_fixed(shop):
    shop.write(FILES["local"], '{\n"permissions": {"ask": "Bash"}}')
    for ruling in (shop.bash("ls", "bypassPermissions"), shop.use("Read", "a.py"), shop.use("TaskStop")):
        assert ruling.decision == "deny"
        assert "settings.local.json, line 2" in ruling.reason
    assert shop.permissions.default_mode() is Mode.DEFAULT
    shop.settings("local")
    assert shop.bash("ls").decision == "allow"


@pytest.mark.parametrize("sources", [None, ()])
@pytest.mark.parametrize(
    ("tool", "subject", "other"),
    [
        ("Bash", "npm test -- x && make 'a b' > log", "make a b"),
        ("Bash", "python -c 'print(1)'", "python -c 'print(2)'"),
        ("Bash", "grep -r x ops", "grep -r y ops"),
        ("Bash", "cp a.py z.py", "cp a.py y.py"),
        ("Bash", "CC=gcc make", "CC=other make"),
        ("Edit", "app/[id]/*.ts", "app/i/a.ts"),
        ("Read", "out/post.md", "out/draft.md"),
        ("Grep", "../blog", ".."),
    ],
)
def test_always_allow_holds_at_once_and_trusts_nothing_else(shop, tool, subject, other, sources):
    shop.settings("local", allow=["Bash", "Edit", "Read"])
    shop.start(sources=sources)
    attempt = shop.bash if tool == "Bash" else lambda path: shop.use(tool, path)
    file = shop.permissions.remember(attempt(subject).always)
    assert [attempt(subject).decision, attempt(other).decision] == ["allow", "ask"]
    assert not file.is_relative_to(shop.root)
    assert not is_trusted(shop.root)
    shop.start()
    assert attempt(subject).decision == "allow"


@pytest.mark.parametrize("command", ["make *", "make $x", "touch .git/x", 'make "', "rm -rf ~"])
def test_always_allow_is_not_offered_where_a_rule_would_be_too_wide_or_of_no_use(shop, command):
    assert shop.bash(command).always == ()


@pytest.mark.parametrize(
    "saved",
    [
        b"",
        b"// mine",
        b'\xef\xbb\xbf{ // caf\xe9\r\n  "model": "m"\r\n}\r\n',
        b'{"x": {"permissions": {"allow": []}}, "permissions": { /* a\n b */ }}',
        b'{"permissions": {"deny": ["allow"], "allow": [ // why\n"Bash(a)", /* last */ ],}}',
    ],
)
def test_saving_a_rule_keeps_every_byte_that_was_there(shop, saved):
    file = shop.permissions.remember([])
    file.write_bytes(saved)
    shop.permissions.remember(["Bash(make)", "Bash(npm i)"])
    shop.permissions.remember(["Bash(make)"])
    rest = iter(file.read_bytes())
    assert all(byte in rest for byte in saved)
    assert file.read_bytes().count(b"Bash(make)") == 1
    assert shop.bash("make && npm i").decision == "allow"


@pytest.mark.parametrize("saved", ['{"permissions": ', '{"permissions": {"allow": "Bash"}}'])
def test_a_file_that_cannot_take_a_rule_is_left_alone(shop, saved):
    file = shop.permissions.remember([])
    file.write_text(saved)
    with pytest.raises(PillionError, match=file.name):
        shop.permissions.remember(["Bash(make)"])
    assert file.read_text() == saved


@given(st.lists(st.sampled_from([*" \n\\'\"`$(){}[]<>|&;#*~,=é\0", "cd ", "cat ", "<<E", "\nE", "sh -c ", "x"])))
@example(["'"])
@example(["x", "=", "$"])
@example(["cat ", "<<E"])
def test_no_text_hides_the_command_that_follows_it(pieces):
    text = "".join(pieces)
    assume("<<<" not in text)  # tree-sitter lets a here-string's word be on a later line, where bash refuses to run.
    script = Script(text + "\n\nrm last", Path("/nowhere"))
    found = [[word.text for word in step.words] for step in script.steps]
    assert ["rm", "last"] in found or script.fault or script.doubt


@pytest.mark.parametrize("start", ["x=$\n", "x=$ ", "x=$\t", "x=$ \\\n", "echo $\n", "x=a$\n\n", "export x=$\n"])
def test_a_lone_dollar_sign_does_not_hide_the_next_command(shop, start):
    shop.settings("user", allow=["Bash"], deny=["Bash(rm *)"])
    assert shop.bash(f"{start}rm a.py").decision != "allow"


def test_plain_text_is_parsed_without_a_doubt():
    script = Script("cat 'a b' | x\n\nrm last", Path("/nowhere"))
    assert [[word.text for word in step.words] for step in script.steps] == [["cat", "a b"], ["x"], ["rm", "last"]]
    assert (script.fault, script.doubt) == (None, None)


@pytest.mark.parametrize("command", ["make " + "{a," * 2000, "eval " * 1500, "$(" * 3000, "ls " * 4000, "ls\rmake"])
def test_an_outlandish_command_asks(shop, command):
    assert shop.bash(command).decision == "ask"


def test_the_parser_is_imported_on_first_use():
    code = "import sys, pillion.policy.permissions; sys.exit('tree_sitter' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("name", "other"), [("a ", "a"), ("a*", "a\\b")])
def test_always_allowing_an_odd_name_allows_that_file_alone(shop, name, other):
    shop.permissions.remember(shop.use("Write", name).always)
    assert [shop.use("Write", one).decision for one in (name, other)] == ["allow", "ask"]
