-- Holds the last status that each client's daemon sent, and turns it into the status line's item.
local link = require("pillion.link")

local M = {}

local DISCONNECTED = { connected = false, agents = {}, hunks = 0, withheld = {} }
local ITEM = "%{v:lua.require'pillion'.status()} "
local by_client = {}
local activity

function M.of(client)
  return client and by_client[client.id] or DISCONNECTED
end

function M.set(client_id, status)
  by_client[client_id] = status
  M.set_activity(status and status.connected and activity or nil)
end

--- Sets the text that says what the built-in agent is doing for this editor. Nil clears it.
function M.set_activity(text)
  activity = text
  vim.cmd("redrawstatus!")
  vim.api.nvim_exec_autocmds("User", { pattern = "PillionStatus", modeline = false })
end

--- The reason why a buffer is withheld from agents, or nil if it is not.
function M.withheld(buf)
  local uri = vim.uri_from_bufnr(buf)
  for _, file in ipairs(M.of(link.of(buf)).withheld) do
    if file.uri == uri then
      return file.reason
    end
  end
end

function M.text()
  local client = link.of(0)
  local status = M.of(client)
  if not status.connected then
    return client and "[pillion away]" or ""
  end
  local parts = {}
  if #status.agents == 0 then
    table.insert(parts, "no agent")
  elseif #status.agents > 2 then
    table.insert(parts, #status.agents .. " agents")
  else
    table.insert(parts, table.concat(status.agents, ", "))
  end
  if status.hunks > 0 then
    table.insert(parts, status.hunks .. (status.hunks == 1 and " hunk" or " hunks"))
  end
  if activity then
    table.insert(parts, activity)
  end
  if M.withheld(0) then
    table.insert(parts, "withheld")
  end
  return "[" .. table.concat(parts, " · ") .. "]"
end

--- Adds the item to Neovim's default status line. A status line that the user has set is left alone.
function M.add_to_stock_status_line()
  if not vim.api.nvim_get_option_info2("statusline", {}).was_set then
    local stock = vim.go.statusline ~= "" and vim.go.statusline or "%<%f %h%w%m%r%=%-14.(%l,%c%V%) %P"
    local _, middle = stock:find("%=", 1, true)
    vim.go.statusline = stock:sub(1, middle) .. ITEM .. stock:sub((middle or #stock) + 1)
  end
end

return M
