"""Neovim: a script that loads the plugin, in a folder that plugin managers leave on the runtime path."""

import os
import re

from pillion.cli.setup import places
from pillion.cli.setup.block import Block
from pillion.cli.setup.plan import Plan
from pillion.cli.setup.rewrite import rewrite

_BLOCK = Block("--", "nvim")
_LOADER = """\
do
  local folder = {folder}
  local entry = folder .. "/plugin/pillion.lua"
  if vim.fn.filereadable(entry) == 1 then
    vim.g.pillion_command = vim.g.pillion_command or {command}
    vim.o.runtimepath = vim.o.runtimepath .. "," .. vim.fn.escape(folder, ",")
    vim.cmd("source " .. vim.fn.fnameescape(entry))
  end
end
"""


def plan(remove: bool) -> Plan:
    app_name = os.environ.get("NVIM_APPNAME") or "nvim"
    file = places.xdg_folder("XDG_DATA_HOME", ".local/share") / app_name / "site/plugin/pillion.lua"
    return Plan(rewrite(file, strip=_BLOCK.strip, add=None if remove else _add))


def _add(text: str) -> str:
    loader = _LOADER.format(folder=_lua_string(str(places.plugin("nvim"))), command=_lua_string(places.command()))
    return _BLOCK.put(text, loader)


def _lua_string(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda found: f"\\{ord(found[0]):03}", text) + '"'
