-- Reports the selection, the focus, encodings and diagnostics to the daemon.
-- Vim's positions here are lists of `{ buffer, line, column, offset }`, with lines and columns counted from 1.
local link = require("pillion.link")

local M = {}

local SELECTION_KINDS = { v = "char", s = "char", V = "line", S = "line", ["\22"] = "block", ["\19"] = "block" }

--- An LSP range. The lines are counted from 1, and the byte offsets from 0.
local function range(first_line, first_offset, last_line, last_offset)
  return {
    start = { line = first_line - 1, character = first_offset },
    ["end"] = { line = last_line - 1, character = last_offset },
  }
end

--- The offset just past the character at a column, with its combining marks.
local function offset_after(row, column)
  local line = vim.fn.getline(row)
  local index = vim.fn.charidx(line, column - 1)
  return index < 0 and #line or vim.fn.byteidx(line, index + 1)
end

local function block_ranges(from, to)
  local to_line_ends = vim.fn.getcurpos()[5] == vim.v.maxcol
  local ranges = {}
  for _, part in ipairs(vim.fn.getregionpos(from, to, { type = "\22", eol = true })) do
    local row = part[1][2]
    local stop = to_line_ends and #vim.fn.getline(row) or offset_after(row, part[2][3])
    table.insert(ranges, range(row, math.min(math.max(part[1][3] - 1, 0), stop), row, stop))
  end
  return ranges
end

--- What lies between two positions in a visual mode, as LSP ranges. In any other mode, the second position.
local function ranges_between(mode, from, to)
  local kind = SELECTION_KINDS[mode]
  if not kind then
    return { range(to[2], to[3] - 1, to[2], to[3] - 1) }
  elseif kind == "block" then
    return block_ranges(from, to)
  elseif from[2] > to[2] or (from[2] == to[2] and from[3] > to[3]) then
    from, to = to, from
  end
  if kind == "line" then
    return { range(from[2], 0, to[2], #vim.fn.getline(to[2])) }
  elseif vim.o.selection == "exclusive" and not vim.deep_equal(from, to) then
    return { range(from[2], from[3] - 1, to[2], to[3] - 1) }
  elseif to[3] > #vim.fn.getline(to[2]) then
    return { range(from[2], from[3] - 1, to[2] + 1, 0) }
  end
  return { range(from[2], from[3] - 1, to[2], offset_after(to[2], to[3])) }
end

-- The selection that was last sent. The user must leave Visual mode to reach an agent's terminal, so a selection lasts
-- until the cursor moves again. `is_leaving` is true while Visual mode is ending, and `resting_at` is where the cursor
-- was left afterwards.
local last = { buf = nil, ranges = nil, resting_at = nil, is_leaving = false }

local function send_selection(buf, ranges)
  local client = link.of(buf)
  if client then
    client:notify("pillion/selection", { uri = vim.uri_from_bufnr(buf), ranges = ranges })
  end
end

local function send_selection_if_changed(buf, ranges)
  if buf ~= last.buf or not vim.deep_equal(ranges, last.ranges) then
    last = { buf = buf, ranges = ranges }
    send_selection(buf, ranges)
  end
end

function M.cursor_moved()
  local buf = vim.api.nvim_get_current_buf()
  local is_visual = SELECTION_KINDS[vim.fn.mode()]
  local is_resting = buf == last.buf and (last.is_leaving or vim.deep_equal(last.resting_at, vim.fn.getpos(".")))
  if (is_resting and not is_visual) or not link.of(buf) then
    return
  end
  local ranges = ranges_between(vim.fn.mode(), vim.fn.getpos("v"), vim.fn.getpos("."))
  send_selection_if_changed(buf, ranges)
end

function M.mode_changed()
  local was_visual = SELECTION_KINDS[vim.v.event.old_mode:sub(1, 1)]
  if SELECTION_KINDS[vim.fn.mode()] then
    if not was_visual then
      last.ranges = nil
    end
    M.cursor_moved()
  elseif was_visual and link.of(0) then
    -- Keys that come in a burst, or from a mapping, raise no CursorMoved, so read the selection from its marks.
    local buf = vim.api.nvim_get_current_buf()
    local window = vim.api.nvim_get_current_win()
    send_selection_if_changed(buf, ranges_between(vim.fn.visualmode(), vim.fn.getpos("'<"), vim.fn.getpos("'>")))
    last.is_leaving = true
    vim.schedule(function()
      last.is_leaving = false
      if last.buf == buf and vim.api.nvim_win_is_valid(window) then
        last.resting_at = vim.api.nvim_win_call(window, function()
          return vim.fn.getpos(".")
        end)
      end
    end)
  end
end

--- Reports that the current buffer has the focus. An empty list of ranges leaves its selection as it was.
function M.focused()
  M.cursor_moved()
  send_selection(vim.api.nvim_get_current_buf(), {})
end

local function send_diagnostics(buf)
  local items = {}
  for index, item in ipairs(vim.diagnostic.get(buf)) do
    local original = type(item.user_data) == "table" and item.user_data.lsp or {}
    local from = math.max(item.lnum, 0) + 1
    local to = math.max(item.end_lnum or item.lnum, 0) + 1
    items[index] = {
      range = range(from, math.max(item.col, 0), to, math.max(item.end_col or item.col, 0)),
      message = item.message,
      severity = item.severity,
      source = item.source,
      code = item.code,
      relatedInformation = original.relatedInformation,
    }
  end
  local own_client = link.of(buf)
  local has_other_server = #vim.lsp.get_clients({ bufnr = buf }) > (own_client and 1 or 0)
  if #items == 0 and vim.b[buf].pillion_lost_server and not has_other_server then
    items = vim.NIL -- Null means that the file is no longer checked. An empty list would mean that it is clean.
  end
  local clients = own_client and { own_client } or vim.lsp.get_clients({ name = "pillion" })
  for _, client in ipairs(clients) do
    client:notify("pillion/diagnostics", { uri = vim.uri_from_bufnr(buf), diagnostics = items })
  end
end

local scheduled = {}

function M.diagnostics_changed(buf)
  vim.b[buf].pillion_checked = true
  if not scheduled[buf] then
    scheduled[buf] = true
    vim.schedule(function()
      scheduled[buf] = nil
      if vim.api.nvim_buf_is_valid(buf) and vim.api.nvim_buf_get_name(buf) ~= "" then
        send_diagnostics(buf)
      end
    end)
  end
end

--- Notes that a language server has left a buffer. Its diagnostics go with it, which does not make the file clean.
function M.server_left(buf)
  if vim.b[buf].pillion_checked then
    vim.b[buf].pillion_lost_server = true
    M.diagnostics_changed(buf)
  end
end

-- Vim's names for encodings, where they differ from everyone else's.
local ENCODINGS = {
  [""] = "utf-8",
  ["ucs-2"] = "utf-16be",
  ["ucs-2le"] = "utf-16le",
  ["utf-16"] = "utf-16be",
  ["ucs-4"] = "utf-32be",
  ["ucs-4le"] = "utf-32le",
}

function M.encoding(buf)
  local client = link.of(buf)
  if client then
    local name = vim.bo[buf].fileencoding:gsub("^8bit%-", ""):gsub("^2byte%-", "")
    client:notify("pillion/encoding", { uri = vim.uri_from_bufnr(buf), encoding = ENCODINGS[name] or name })
  end
end

function M.opened(buf)
  M.encoding(buf)
  if vim.b[buf].pillion_checked then
    M.diagnostics_changed(buf)
  end
  if buf == vim.api.nvim_get_current_buf() then
    M.cursor_moved()
  end
end

--- Reports everything again, for a daemon that has just started.
function M.everything(client_id)
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    M.opened(buf)
  end
  local client = last.buf and vim.api.nvim_buf_is_loaded(last.buf) and link.of(last.buf)
  if client and client.id == client_id and last.ranges then
    send_selection(last.buf, last.ranges)
  end
end

return M
