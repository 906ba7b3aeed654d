-- Saving without a warning about a disk change that the buffer has already taken in.
local link = require("pillion.link")
local status = require("pillion.status")

local M = {}

local changes = vim.api.nvim_create_augroup("pillion.changes", {})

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

--- Neovim has no call for "the file as it is now is known". It does conclude that after a BufWriteCmd, even one
--- that writes nothing. With 'buftype' set so, the write fails if that handler is not run, and never reaches the file.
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

--- While the daemon is there it merges disk changes, so Neovim need not ask about them.
function M.watch(buf)
  vim.api.nvim_clear_autocmds({ group = changes, buffer = buf })
  vim.api.nvim_create_autocmd("FileChangedShell", {
    group = changes,
    buffer = buf,
    callback = function()
      vim.v.fcs_choice = status.of(link.of(buf)).connected and "" or "ask"
    end,
  })
end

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

function M.save(buf)
  return buf ~= nil
    and vim.api.nvim_buf_call(buf, function()
      return pcall(vim.cmd, "silent update") and not vim.bo.modified
    end)
end

return M
