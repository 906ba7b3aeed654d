-- Saving without a warning about a disk change that the buffer has already taken in.
local link = require("pillion.link")
local say = require("pillion.say")
local status = require("pillion.status")

local M = {}

local changes = vim.api.nvim_create_augroup("pillion.changes", {})
local writes = vim.api.nvim_create_augroup("pillion.writes", {})

local function stamp(buf)
  local stat = vim.uv.fs_stat(vim.api.nvim_buf_get_name(buf))
  return stat and { stat.ino, stat.size, stat.mtime.sec, stat.mtime.nsec }
end

--- Neovim has no way to be told that a newer file is known, so the next write is forced, if the file is still that one.
local function allow_overwrite(buf, known)
  vim.api.nvim_clear_autocmds({ group = writes, buffer = buf })
  vim.api.nvim_create_autocmd("BufWriteCmd", {
    group = writes,
    buffer = buf,
    nested = true,
    callback = function(event)
      vim.api.nvim_clear_autocmds({ group = writes, buffer = buf })
      local is_own_file = event.match == vim.api.nvim_buf_get_name(buf)
      local is_known = is_own_file and not vim.bo[buf].readonly and vim.deep_equal(stamp(buf), known)
      local bang = (is_known or vim.v.cmdbang == 1) and "!" or ""
      local target = is_own_file and "" or vim.fn.fnameescape(event.match)
      local written, problem = pcall(vim.cmd, ("write%s %s %s"):format(bang, vim.v.cmdarg, target))
      if not written then
        say.warn(tostring(problem):match("E%d+.*") or tostring(problem))
      end
      if not (written and is_own_file) then
        allow_overwrite(buf, known)
      end
    end,
  })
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
  if not buf then
    return
  end
  allow_overwrite(buf, stamp(buf))
  -- Let Neovim see the new file now. Later, 'autoread' would reload it as one more undo step.
  vim.api.nvim_buf_call(buf, function()
    local autoread = vim.api.nvim_get_option_value("autoread", { scope = "local" })
    vim.cmd("setlocal noautoread | silent! checktime " .. buf)
    vim.cmd(autoread == nil and "set autoread<" or autoread and "setlocal autoread" or "")
  end)
  if is_clean and vim.lsp.util.buf_versions[buf] == version then
    vim.bo[buf].modified = false
  end
end

function M.save(buf)
  return buf ~= nil
    and vim.api.nvim_buf_call(buf, function()
      return pcall(vim.cmd, "silent update") and not vim.bo.modified
    end)
end

return M
