"""A second machine, wired to a world's island, which it reaches as `ssh desk` through a real sshd."""

import asyncio
import contextlib
import shlex
import subprocess
from pathlib import Path

import psutil

from tests.kit.island import Island
from tests.kit.programs import lacking, program
from tests.kit.waiting import until
from tests.kit.world import Project, World

_DESK, _LAPTOP = "192.0.2.1", "192.0.2.2"  # They exist only inside the two namespaces.
_SERVER = """\
ListenAddress {address}:2222
HostKey "{keys}/host"
AuthorizedKeysFile "{keys}/user.pub"
PidFile none
StrictModes no
PerSourcePenalties no
SetEnv "PILLION_HOME={world.state}" "TMPDIR={world.scratch}" LANG=C.UTF-8 PATH=/usr/bin:/bin
"""
_CLIENT = """\
Host desk
  HostName {address}
  Port 2222
  User me
  IdentityFile "{keys}/user"
  IdentitiesOnly yes
  UserKnownHostsFile "{keys}/known"
  GlobalKnownHostsFile none
  StrictHostKeyChecking accept-new
"""
_NOISY_SHELL = '#!/bin/sh\necho "Welcome!"; echo "{}"; printf "You have mail. "; echo "Beware" >&2\nexec /bin/sh "$@"\n'
# To itself sshd is an ordinary user, so it needs no account or folder of the machine's, only a passwd of its own.
_AS_ME = 'mount --bind "$1" /etc/passwd && shift && exec "$@"'


def _script(path, text):
    path.write_text(text)
    path.chmod(0o755)


class Laptop(Project):
    """The desk's login shell is noisy, and its `pillion` is in ~/.local/bin, which is not on PATH."""

    @classmethod
    async def beside(cls, project, island, *, heartbeat=None):
        desk, folder = project.world, project.world.home.parent / "laptop"
        # A long path would move the socket to a folder named for the uid, and sshd's side has another uid.
        assert not desk.state.exists()
        desk.state = Path(desk.scratch, "state")
        desk.env["PILLION_HOME"] = str(desk.state)
        own = Island(program("unshare"), program("nsenter"), beside=island)
        laptop = cls(world := World(folder), folder / "elsewhere", git=False)
        world.prefix, laptop._desk, laptop._island = own.prefix, desk, own
        world.env |= {"PILLION_HEARTBEAT": str(heartbeat)} if heartbeat else {}
        project.on_close(laptop._leave)
        laptop._wire()
        await laptop._serve(folder)
        return laptop

    @property
    def far_pillion(self):
        return self._desk.home / ".local/bin/pillion"

    @property
    def far_commands(self):
        """The command lines of what ssh has started at the desk and still runs."""
        found = []
        for process in psutil.Process(self._sshd.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [line] if "sshd" not in (line := " ".join(process.cmdline())) and line else []
        return found

    def cut(self):
        """Packets vanish, and neither end is told."""
        self._ip(self._desk, f"address del {_DESK}/24 dev desk")

    def mend(self):
        self._ip(self._desk, f"address add {_DESK}/24 dev desk")

    def lock_out(self):
        (self.world.home.parent / "user.pub").unlink()

    def _ip(self, world, line):
        subprocess.run([*world.prefix, program("ip"), *line.split()], check=True, env={})

    def _wire(self):
        try:
            self._ip(
                self._desk, f"link add desk address 02:00:00:00:00:01 type veth peer laptop netns {self._island.pid}"
            )
        except subprocess.CalledProcessError:
            lacking("veth devices")
        self._ip(self._desk, "link set desk up")
        self._ip(self.world, "link set laptop up")
        self._ip(self.world, f"address add {_LAPTOP}/24 dev laptop")
        self._ip(self.world, f"neighbour add {_DESK} lladdr 02:00:00:00:00:01 dev laptop")
        self.mend()

    async def _serve(self, keys):
        desk, unshare, log = self._desk, program("unshare"), keys / "sshd.log"
        for name in ("host", "user"):
            subprocess.run([program("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", keys / name], check=True, env={})
        (keys / "sshd_config").write_text(_SERVER.format(address=_DESK, keys=keys, world=desk))
        (keys / "ssh_config").write_text(_CLIENT.format(address=_DESK, keys=keys))
        (keys / "passwd").write_text(f"me:*:1000:1000::{desk.home}:{keys}/shell\n")
        _script(keys / "shell", _NOISY_SHELL)
        # ssh would look for its config in the real user's home, whatever HOME says.
        ssh = shlex.join([program("ssh"), "-F", str(keys / "ssh_config")])
        _script(self.world.bin / "ssh", f'#!/bin/sh\nexec {ssh} "$@"\n')
        self.far_pillion.parent.mkdir(parents=True, exist_ok=True)
        self.far_pillion.symlink_to(desk.bin / "pillion")
        self._sshd = await asyncio.create_subprocess_exec(
            *(*desk.prefix, unshare, "-m", "sh", "-c", _AS_ME, "sh", keys / "passwd"),
            *(unshare, "--map-user=1000", "--map-group=1000"),
            *(program("sshd"), "-D", "-f", keys / "sshd_config", "-E", log),
            env={"PATH": "/usr/bin:/bin"},
            stdin=asyncio.subprocess.DEVNULL,
        )
        self.on_close(self._end_sshd)
        await until(lambda: "Server listening" in log.read_text(), explain=log.read_text)

    async def _end_sshd(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            server = psutil.Process(self._sshd.pid)
            for process in [*server.children(recursive=True), server]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        await self._sshd.wait()

    async def _leave(self):
        await self.close()
        self.world.close()
        self._island.close()
