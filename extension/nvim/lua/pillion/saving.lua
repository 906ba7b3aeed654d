-- Saves buffers for the daemon, and stops Neovim from warning about a change on disk that a buffer already includes.
local link = require("pillion.link")
local status = require("pillion.status")

local M = {}

local watch_group = vim.api.nvim_create_augroup("pillion.changes", {})

--- Whether some other plugin writes this file in its own way, as those for encrypted files do.
local function has_own_writer(buf)
  local name = vim.api.nvim_buf_get_name(buf)
  return vim.iter(vim.api.nvim_get_autocmds({ event = "BufWriteCmd" })):any(function(command)
    if command.buflocal then
      return command.buffer == buf
    end
    return vim.fn.match(
      command.pattern:find("/") and name or vim.fs.basename(name),
      vim.fn.glob2regpat(command.pattern)
    ) >= 0
  end)
end

--- Makes Neovim treat the file on disk as the one that it last read. Returns false if that must be tried again later.
---
--- Neovim has no call for this, but it does so after any BufWriteCmd, even one that writes nothing. With 'buftype' set
--- to acwrite, the write fails with E676 if that handler is not run, and so never reaches the file.
local function adopt_file(buf, is_clean)
  local handler = vim.api.nvim_create_autocmd("BufWriteCmd", {
    buffer = buf,
    callback = function()
      vim.bo[buf].modified = not is_clean
    end,
  })
  vim.bo[buf].buftype = "acwrite"
  local _, problem = pcall(vim.api.nvim_buf_call, buf, function()
    vim.cmd("silent lockmarks write!")
  end)
  vim.bo[buf].buftype = ""
  vim.api.nvim_del_autocmd(handler)
  return not tostring(problem):find("E676")
end

--- Stops Neovim from asking about a buffer's changes on disk while the daemon is connected, since it merges them.
function M.watch(buf)
  vim.api.nvim_clear_autocmds({ group = watch_group, buffer = buf })
  vim.api.nvim_create_autocmd("FileChangedShell", {
    group = watch_group,
    buffer = buf,
    callback = function()
      vim.v.fcs_choice = status.of(link.of(buf)).connected and "" or "ask"
    end,
  })
end

--- Records that the daemon has merged the file into the buffer. With `is_clean`, that version equals the file.
function M.merged(buf, version, is_clean)
  if not buf or not vim.api.nvim_buf_is_loaded(buf) or has_own_writer(buf) then
    return
  end
  local is_unchanged = vim.lsp.util.buf_versions[buf] == version
  if not adopt_file(buf, is_clean and is_unchanged) then
    vim.defer_fn(function() -- We were called from inside another autocommand.
      M.merged(buf, version, is_clean)
    end, 50)
  end
end

--- Saves a buffer, and returns whether it is now saved.
function M.save(buf)
  if buf == nil then
    return false
  end
  return vim.api.nvim_buf_call(buf, function()
    return pcall(vim.cmd, "silent update") and not vim.bo.modified
  end)
end

return M
