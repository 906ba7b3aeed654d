-- Finds a buffer's LSP client, and sends requests to the daemon through it. There is one client for each project.
local say = require("pillion.say")

local M = {}

function M.command()
  return vim.g.pillion_command or "pillion"
end

---@return vim.lsp.Client?
function M.of(buf)
  return vim.lsp.get_clients({ name = "pillion", bufnr = buf })[1]
end

--- The loaded buffer with this URI. Unlike `vim.uri_to_bufnr`, this never creates a buffer.
function M.buffer(uri)
  local name = vim.uri_to_fname(uri)
  if vim.fn.bufexists(name) ~= 1 then
    return nil
  end
  local buf = vim.fn.bufadd(name)
  return vim.api.nvim_buf_is_loaded(buf) and buf or nil
end

--- Sends a request and waits. Returns its result, and whether it succeeded. A failure is shown to the user.
function M.ask(client_id, method, params)
  local client = vim.lsp.get_client_by_id(client_id)
  local reply = client and client:request_sync(method, params, 10000)
  if not reply or reply.err then
    say.warn(reply and reply.err.message or "Pillion does not answer: see :checkhealth pillion")
    return nil, false
  end
  return reply.result, true
end

return M
