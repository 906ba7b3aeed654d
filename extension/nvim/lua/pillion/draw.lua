-- Draws hunks as extmarks. The side that is in the buffer is highlighted, and the other side and the buttons are
-- virtual lines below it. The buffer's text is never changed, and the marks move as the user types.
local keys = require("pillion.keys")

local M = {}

local namespace = vim.api.nvim_create_namespace("pillion")

local COLOURS = {
  PillionOld = { dark = { "#4a1f24", 52 }, light = { "#ffd7d5", 224 } },
  PillionOldWord = { dark = { "#802c35", 88 }, light = { "#ffaba8", 217 } },
  PillionNew = { dark = { "#173a26", 22 }, light = { "#ccf2d4", 194 } },
  PillionNewWord = { dark = { "#22633a", 28 }, light = { "#92e2a6", 157 } },
}
local LINKS = { PillionLabel = "Comment", PillionButton = "Special", PillionConflict = "WarningMsg" }

function M.define_colours()
  for name, shades in pairs(COLOURS) do
    local shade = shades[vim.o.background]
    vim.api.nvim_set_hl(0, name .. "Default", { bg = shade[1], ctermbg = shade[2] })
    vim.api.nvim_set_hl(0, name, { link = name .. "Default", default = true })
  end
  for name, target in pairs(LINKS) do
    vim.api.nvim_set_hl(0, name, { link = target, default = true })
  end
end

--- The text of a line. The daemon sends each line as a list of `{ text, changed }` pieces.
function M.joined(pieces)
  return table.concat(vim.tbl_map(function(piece)
    return piece[1]
  end, pieces))
end

function M.label(hunk)
  local notes = { hunk.agent, ("%d of %d"):format(hunk.index, hunk.count) }
  for _, note in ipairs({ hunk.kind, hunk.remark, hunk.state }) do
    if note ~= "" and note ~= "proposed" and note ~= "open" then
      table.insert(notes, note)
    end
  end
  return table.concat(notes, " · ")
end

--- Each button's text and the action that it stands for.
function M.buttons(hunk)
  local buttons = {}
  local function add(label, action)
    local key = keys.shown[action]
    if key then
      label = label .. " " .. key
    end
    table.insert(buttons, { text = "[" .. label .. "]", action = action })
  end
  if hunk.state ~= "accepted" then
    add("Accept", "accept")
  end
  if hunk.state ~= "rejected" then
    add("Reject", "reject")
  end
  if hunk.kind == "conflict" then
    add("Keep both", "both")
  end
  if hunk.editable and hunk.state == "open" then
    add("Edit", "edit")
  end
  return buttons
end

local function button_bar(hunk)
  local chunks = { { M.label(hunk) .. " ", hunk.kind == "proposed" and "PillionLabel" or "PillionConflict" } }
  for _, button in ipairs(M.buttons(hunk)) do
    table.insert(chunks, { " " .. button.text, "PillionButton" })
  end
  return chunks
end

--- Appends one line to `rows`, wrapped at `width`.
--- Virtual lines do not wrap by themselves, and the user must see all of a change to judge it.
local function add_wrapped(rows, pieces, group, width, tabstop)
  local row = {}
  local used = 0
  local function add(text, highlight)
    local size = vim.api.nvim_strwidth(text)
    if used + size > width and vim.fn.strchars(text) > 1 then
      local half = math.ceil(vim.fn.strchars(text) / 2)
      add(vim.fn.strcharpart(text, 0, half), highlight)
      return add(vim.fn.strcharpart(text, half), highlight)
    elseif used + size > width then
      table.insert(rows, row)
      row = {}
      used = 0
    end
    table.insert(row, { text, highlight })
    used = used + size
  end
  for _, piece in ipairs(pieces) do
    for text, tab in piece[1]:gmatch("([^\t]*)(\t?)") do
      local highlight = piece[2] and group .. "Word" or group
      add(text, highlight)
      add(tab == "" and "" or (" "):rep(tabstop - used % tabstop), highlight)
    end
  end
  table.insert(row, { (" "):rep(vim.o.columns), group })
  table.insert(rows, row)
end

--- Highlights the buffer's rows from `first` up to `stop`, and their changed words where the text still matches.
local function highlight_lines(buf, first, stop, lines, group)
  local mark = vim.api.nvim_buf_set_extmark
  mark(buf, namespace, first, 0, { end_row = stop, hl_group = group, hl_eol = true, strict = false, priority = 90 })
  for offset, text in ipairs(vim.api.nvim_buf_get_lines(buf, first, math.min(stop, first + #lines), false)) do
    local column = 0
    for _, piece in ipairs(lines[offset]) do
      if text:sub(column + 1, column + #piece[1]) ~= piece[1] then
        break
      elseif piece[2] then
        local options = { end_col = column + #piece[1], hl_group = group .. "Word", priority = 91 }
        mark(buf, namespace, first + offset - 1, column, options)
      end
      column = column + #piece[1]
    end
  end
end

--- Whether the buffer holds a hunk's new lines. For a conflict it does after a reload, and then the user's lines are
--- the ones to draw as virtual lines.
local function shows_new_side(buf, hunk)
  local shown = vim.api.nvim_buf_get_lines(buf, hunk.start, hunk["end"], false)
  return #shown > 0 and vim.deep_equal(shown, vim.tbl_map(M.joined, hunk.new))
end

--- Draws one hunk, and stores the ids of its marks in `hunk.top` and `hunk.bottom`.
--- Returns the number of virtual lines that it put above the buffer's first line.
local function draw_hunk(buf, hunk, width, height)
  local old = { lines = hunk.old, group = "PillionOld", total = hunk.oldCount }
  local new = { lines = hunk.new, group = "PillionNew", total = hunk.newCount }
  local in_buffer = old
  local virtual = new
  if hunk.kind == "applied" or (hunk.kind == "conflict" and shows_new_side(buf, hunk)) then
    in_buffer = new
    virtual = old
  end
  local count = vim.api.nvim_buf_line_count(buf)
  local first = math.min(hunk.start, count)
  local stop = math.min(hunk["end"], count)
  local rows = {}
  if hunk.state ~= "rejected" then
    if stop > first then
      highlight_lines(buf, first, stop, in_buffer.lines, in_buffer.group)
    end
    local drawn = 0
    for _, pieces in ipairs(virtual.lines) do
      if #rows >= height then -- Neovim cannot scroll through virtual lines at the end of a buffer.
        break
      end
      add_wrapped(rows, pieces, virtual.group, width, vim.bo[buf].tabstop)
      drawn = drawn + 1
    end
    if virtual.total > drawn then
      table.insert(rows, { { ("… %d more lines: :Pillion diff"):format(virtual.total - drawn), "PillionLabel" } })
    end
  end
  table.insert(rows, button_bar(hunk))
  local last = math.max(stop - 1, 0)
  hunk.top = vim.api.nvim_buf_set_extmark(buf, namespace, math.min(first, last), 0, {})
  hunk.bottom =
    vim.api.nvim_buf_set_extmark(buf, namespace, last, 0, { virt_lines = rows, virt_lines_above = stop == 0 })
  return stop == 0 and #rows or 0
end

--- Replaces everything that is drawn in a buffer with these hunks, fitted to the buffer's smallest window.
function M.buffer(buf, hunks)
  vim.api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  local windows = vim.fn.win_findbuf(buf)
  local width = vim.o.columns
  local height = vim.o.lines
  local rows_above_top = 0
  for _, window in ipairs(windows) do
    width = math.min(width, vim.api.nvim_win_get_width(window) - vim.fn.getwininfo(window)[1].textoff)
    height = math.min(height, vim.api.nvim_win_get_height(window))
  end
  for _, hunk in ipairs(hunks) do
    rows_above_top = rows_above_top + draw_hunk(buf, hunk, math.max(width, 10), math.max(height - 5, 3))
  end
  if rows_above_top == 0 then
    return
  end
  for _, window in ipairs(windows) do
    vim.api.nvim_win_call(window, function()
      if vim.fn.line("w0") == 1 then -- Neovim leaves lines above the first out of view.
        vim.fn.winrestview({ topfill = math.min(rows_above_top, vim.fn.winheight(0) - 2) })
      end
    end)
  end
end

--- A hunk's first and last line as they are now, counted from 1.
function M.lines(buf, hunk)
  local function line(mark)
    local row = buf and mark and vim.api.nvim_buf_get_extmark_by_id(buf, namespace, mark, {})[1]
    return (row or hunk.start) + 1
  end
  return line(hunk.top), line(hunk.bottom)
end

return M
