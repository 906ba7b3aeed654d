"""Real Emacs, in a terminal, driven by keys as a user would."""

from tests.kit.programs import program
from tests.kit.real import RealEditor, configure

INIT = """\
;;; -*- lexical-binding: t -*-
(setq inhibit-startup-screen t native-comp-jit-compilation nil native-comp-enable-subr-trampolines nil)
(setq make-backup-files nil python-indent-guess-indent-offset nil)
"""
WITH_RUFF = """\
(with-eval-after-load 'eglot
  (add-to-list 'eglot-server-programs '(python-mode "ruff" "server")))
(add-hook 'python-mode-hook #'eglot-ensure)
"""


class Emacs(RealEditor):
    @classmethod
    async def start(cls, project, name, *, config=""):
        configure(project, ".emacs.d/init.el", INIT + config)
        await project.do("setup", "emacs")
        editor = await cls.open(project, program("emacs"), "-nw", name, size=(120, 30))
        await editor.is_attached(name)
        return editor

    async def go_to(self, line):
        await self.press("M-g", "g", *str(line), "Enter")

    async def add_line_above(self, line, text):
        await self.go_to(line)
        await self.press("C-o")
        await self.type(text)
        await self.shows(text)

    async def select_lines(self, first, last):
        await self.go_to(first)
        await self.press("C-Space", *["C-n"] * (last - first), "C-e")

    async def pillion(self, key):
        await self.press("C-c", ",", key)

    async def save(self):
        await self.press("C-x", "C-s")
