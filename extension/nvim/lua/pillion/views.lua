-- The plugin's own windows: a draft in which the user edits a hunk's new lines, a review side by side, and a popup.
local link = require("pillion.link")
local say = require("pillion.say")

local M = {}

local drafts = {} -- The hunk of each draft, by its buffer.

local function without_undo(buf, change)
  local undolevels = vim.bo[buf].undolevels
  vim.bo[buf].undolevels = -1
  change()
  vim.bo[buf].undolevels = undolevels
end

local function scratch_buffer(name, text, uri)
  local buf = vim.api.nvim_create_buf(false, true)
  vim.bo[buf].modeline = false -- An agent wrote the text, so it must not set options.
  vim.bo[buf].bufhidden = "wipe"
  vim.api.nvim_buf_set_name(buf, ("pillion://%d/%s"):format(buf, name))
  without_undo(buf, function()
    vim.api.nvim_buf_set_lines(buf, 0, -1, true, vim.split(text:gsub("\n$", ""), "\n"))
  end)
  vim.bo[buf].filetype = uri and vim.filetype.match({ filename = vim.uri_to_fname(uri) }) or ""
  return buf
end

--- Sends a draft's text to the daemon, and returns whether it was accepted.
local function submit(buf)
  local hunk = drafts[buf]
  local lines = vim.api.nvim_buf_get_lines(buf, 0, -1, true)
  local is_blank = #lines == 1 and lines[1] == ""
  local text = is_blank and "" or table.concat(lines, "\n") .. "\n"
  local _, accepted = link.ask(hunk.client, "pillion/edit", { review = hunk.review, hunk = hunk.index, text = text })
  vim.bo[buf].modified = not accepted
  return accepted
end

--- Submits every unsaved draft of a review. Returns whether all were accepted, and whether there were any.
function M.submit_drafts(review)
  local had_drafts = false
  for buf, hunk in pairs(drafts) do
    if hunk.review == review and vim.bo[buf].modified then
      had_drafts = true
      if not submit(buf) then
        return false, had_drafts
      end
    end
  end
  return true, had_drafts
end

local function load_new_lines(buf, hunk)
  local texts = link.ask(hunk.client, "pillion/text", { review = hunk.review, hunk = hunk.index })
  if texts then
    vim.api.nvim_buf_set_lines(buf, 0, -1, true, vim.split(texts.new:gsub("\n$", ""), "\n"))
    vim.bo[buf].modified = false
  end
end

local function new_draft(hunk)
  local buf = scratch_buffer(("hunk %d of %d"):format(hunk.index, hunk.count), "", hunk.uri)
  vim.bo[buf].buftype = "acwrite"
  vim.b[buf].pillion_hunk = { review = hunk.review, index = hunk.index }
  drafts[buf] = hunk
  without_undo(buf, function()
    load_new_lines(buf, hunk)
  end)
  vim.api.nvim_create_autocmd({ "BufWriteCmd", "BufReadCmd", "BufWipeout" }, {
    buffer = buf,
    callback = function(event)
      if event.event == "BufWipeout" then
        drafts[buf] = nil
      elseif event.event == "BufReadCmd" then
        load_new_lines(buf, hunk)
      elseif event.match == vim.api.nvim_buf_get_name(buf) then
        submit(buf)
      else -- `:w FILE` writes a copy, so the user can keep the text even after the review has ended.
        say.guarded(vim.fn.writefile, vim.api.nvim_buf_get_lines(buf, 0, -1, true), event.match)
      end
    end,
  })
  return buf
end

function M.edit(hunk)
  for buf, drafted in pairs(drafts) do
    if drafted.review == hunk.review and drafted.index == hunk.index then
      local window = vim.fn.win_findbuf(buf)[1] or vim.api.nvim_open_win(buf, false, { split = "below" })
      return vim.fn.win_gotoid(window)
    end
  end
  local buf = new_draft(hunk)
  local height = math.min(math.max(hunk.newCount + 2, 5), math.floor(vim.o.lines / 2))
  vim.api.nvim_open_win(buf, true, { split = "below", height = height })
end

local function read_only(buf, close)
  vim.bo[buf].modifiable = false
  vim.keymap.set("n", "q", close, { buffer = buf, desc = "Close this view" })
end

function M.side_by_side(hunk)
  local texts = link.ask(hunk.client, "pillion/text", { review = hunk.review })
  if not texts then
    return
  end
  local function open_side(name, text, split_command)
    local buf = scratch_buffer(name .. "/" .. vim.fs.basename(vim.uri_to_fname(hunk.uri)), text, hunk.uri)
    vim.b[buf].pillion_hunk = { review = hunk.review }
    read_only(buf, "<Cmd>tabclose<CR>")
    vim.cmd("silent " .. split_command .. " " .. buf .. " | diffthis")
  end
  open_side("before", texts.old, "tab sbuffer")
  open_side("after", texts.new, "vertical belowright sbuffer")
end

function M.popup(text, filetype)
  local buf = scratch_buffer("popup", text)
  vim.bo[buf].filetype = filetype or ""
  read_only(buf, "<Cmd>close<CR>")
  local size = { width = math.max(vim.o.columns - 8, 10), height = math.max(math.min(vim.o.lines - 6, 16), 1) }
  local place = { relative = "editor", row = 1, col = 3, style = "minimal", border = "rounded", title = " Pillion " }
  vim.api.nvim_open_win(buf, true, vim.tbl_extend("error", size, place))
end

return M
