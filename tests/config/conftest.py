import pytest

from pillion.cli.inventory import book_for


class Setup:
    """A repository and a home, with no daemon."""

    def __init__(self, folder):
        self.root, self.home = folder / "app", folder / "home"
        (self.root / ".git").mkdir(parents=True)

    def write(self, name, content):
        path = self.home / name[2:] if name.startswith("~/") else self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def book(self, *, trusted=None):
        return book_for(self.root, trusted=trusted)


@pytest.fixture
def setup(tmp_path):
    return Setup(tmp_path.resolve())
