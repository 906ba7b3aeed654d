import os
import stat

import pytest

from pillion.agent.model.client import DEFAULT_MODEL, ModelClient
from pillion.agent.model.reply import Request
from pillion.errors import PillionError
from pillion.store import secrets
from tests.kit.model import KEY, Model
from tests.kit.terminal import Terminal

pytestmark = pytest.mark.alone

BACKEND = """
import os, pathlib, threading
from keyring import backend, errors

class Keyring(backend.KeyringBackend):
    priority = 1
    vault = pathlib.Path.home() / "vault"

    def _open(self):
        match (pathlib.Path.home() / "mood").read_text():
            case "absent": raise errors.NoKeyringError
            case "no bus": raise RuntimeError
            case "on the desktop's bus" if os.environ.get("DBUS_SESSION_BUS_ADDRESS") != "made-up:desktop":
                raise RuntimeError
            case "locked": raise errors.KeyringLocked
            case "stuck": threading.Event().wait()
            case "forgetful": self.vault.unlink(missing_ok=True)

    def set_password(self, service, account, key):
        self._open()
        self.vault.write_text(key)

    def get_password(self, service, account):
        self._open()
        return self.vault.read_text() if self.vault.exists() else None

    def delete_password(self, service, account):
        self._open()
        self.vault.unlink()
"""


class Keyring:
    def __init__(self, world):
        self._home = world.home
        (world.home / "fake_keyring.py").write_text(BACKEND)
        world.env |= {"PYTHONPATH": str(world.home), "PYTHON_KEYRING_BACKEND": "fake_keyring.Keyring"}
        self.becomes("open")

    def becomes(self, mood):
        (self._home / "mood").write_text(mood)

    @property
    def key(self):
        vault = self._home / "vault"
        return vault.read_text() if vault.exists() else None


@pytest.fixture(autouse=True)
def keyring(world, monkeypatch):
    keyring = Keyring(world)
    # Some tests ask the keyring from this process, whose children must find only the fake.
    monkeypatch.setattr(os, "environ", dict(world.env))
    return keyring


@pytest.fixture
async def key_sent():
    model, client = Model(), ModelClient()

    async def ask(**environment):
        request = Request(DEFAULT_MODEL, "", [], [{"role": "user", "content": "hi"}])
        await client.reply(request, {"ANTHROPIC_BASE_URL": model.url} | environment, print)
        return model.headers[-1]["x-api-key"]

    yield ask
    await client.close()
    model.close()


async def test_the_key_goes_to_the_keyring_and_comes_out_again(project, world, keyring, key_sent):
    assert await project.do("login", stdin=f" {KEY}\n") == "The API key is in the system's keyring.\n"
    assert keyring.key == await key_sent() == KEY
    assert KEY.encode() not in world.stored_bytes()
    assert await key_sent(ANTHROPIC_API_KEY="from-the-shell") == "from-the-shell"

    assert "removed" in await project.do("login", "--remove")
    assert keyring.key is None
    assert "No API key" in await project.do("login", "--remove")
    with pytest.raises(PillionError, match="there is no API key"):
        await key_sent()


async def test_the_keyring_is_asked_once_for_each_login(project, keyring, key_sent):
    await project.do("login", stdin=KEY)
    await key_sent()
    keyring.becomes("locked")
    assert await key_sent() == KEY

    keyring.becomes("open")
    await project.do("login", stdin="another-made-up-key")
    assert await key_sent() == "another-made-up-key"


@pytest.mark.parametrize("mood", ["absent", "no bus", "forgetful"])
async def test_without_a_keyring_the_key_goes_to_a_private_file(project, world, keyring, key_sent, mood):
    keyring.becomes(mood)
    file = world.state / "secrets/login.json"

    assert str(file) in await project.do("login", stdin=KEY)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    assert await key_sent() == KEY

    await project.do("login", "--remove")
    assert not file.exists()


@pytest.mark.parametrize("environment", [{}, {"DBUS_SESSION_BUS_ADDRESS": "made-up:ssh"}])
async def test_a_daemon_from_outside_the_desktop_session_reaches_the_keyring(project, keyring, key_sent, environment):
    keyring.becomes("on the desktop's bus")
    await project.do("login", stdin=KEY, env={"DBUS_SESSION_BUS_ADDRESS": "made-up:desktop"})
    assert keyring.key == await key_sent(**environment) == KEY


async def test_a_locked_keyring_is_no_reason_to_use_a_file(project, world, keyring):
    keyring.becomes("locked")

    outcome = await project.run("login", stdin=KEY)

    assert outcome.status != 0
    assert "Unlock it" in outcome.err
    assert not world.stored_bytes()


def test_a_keyring_that_never_answers_is_given_up_on(keyring, monkeypatch):
    keyring.becomes("stuck")
    monkeypatch.setattr(secrets, "KEYRING_DEADLINE", 0.5)

    with pytest.raises(PillionError, match="did not answer"):
        secrets.save_key(KEY)


async def test_a_damaged_record_is_named_and_can_be_removed(project, world, key_sent):
    await project.do("login", stdin=KEY)
    (world.state / "secrets/login.json").write_text("[")

    with pytest.raises(PillionError, match=r"login\.json is damaged"):
        await key_sent()
    assert "removed" in await project.do("login", "--remove")


async def test_a_projects_files_cannot_stand_in_for_the_keyring_library(project, keyring):
    project.write("keyring.py", "raise SystemExit")
    await project.do("login", stdin=KEY)
    assert keyring.key == KEY


@pytest.mark.parametrize(
    ("text", "env", "reason"),
    [
        ("\n", {}, "no key was given"),
        (f"export KEY={KEY}", {}, "not an API key"),
        (b"\xff\xfe", {}, "not an API key"),
        (KEY, {"PILLION_AGENT": "1"}, "belongs to an agent"),
    ],
)
async def test_it_refuses(project, keyring, text, env, reason):
    outcome = await project.run("login", stdin=text, env=env)

    assert outcome.status != 0
    assert reason in outcome.err
    assert KEY not in outcome.err
    assert keyring.key is None


@pytest.mark.real
async def test_the_prompt_hides_the_key(project, keyring):
    terminal = await Terminal.open(project, "pillion", "login")
    await terminal.shows("API key (hidden):")

    await terminal.type(KEY)
    await terminal.press("Enter")

    await terminal.shows("in the system's keyring", "[exit 0]", without=[KEY])
    assert keyring.key == KEY
