import signal

import pytest

from tests.kit.ssh import Laptop
from tests.kit.waiting import until

pytestmark = pytest.mark.real


async def test_it_starts_behind_a_noisy_login_shell_and_leaves_nothing_there(project, island):
    laptop, locks = await Laptop.beside(project, island), project.world.home / ".claude/ide"
    (project.world.home / "it's here").symlink_to(project.root)
    project.write("a.py", "there\n")
    laptop.write("a.py", "here\n")
    link = await laptop.start("link", "--path", "~/it's here", "--", "ssh", "desk")

    assert f"Linked {laptop.root} to {project.root} on " in (await link.stdout.readline()).decode()
    while b"differ from those here: a.py" not in (line := await link.stderr.readline()):
        assert line
    [lock] = locks.iterdir()
    assert str(project.root) in lock.read_text()

    link.send_signal(signal.SIGKILL)
    await until(lambda: not lock.exists() and not laptop.far_commands)
