-- Everything that `:Pillion`, a key or a click can do. Each takes `{ text, lines, hunk }`, all optional.
local draw = require("pillion.draw")
local hunks = require("pillion.hunks")
local link = require("pillion.link")
local say = require("pillion.say")
local status = require("pillion.status")
local turn = require("pillion.turn")
local views = require("pillion.views")

local M = { ask = turn.ask, answer = turn.answer }

--- Calls `act` with the hunk that is meant: a clicked one, that of the view we are in, or the one at the cursor.
local function with_hunk(options, whole_review, act)
  local view = vim.b.pillion_hunk
  if view and not view.index and not whole_review then
    return say.warn("This view shows a whole review. Answer all of it, or press q.")
  end
  local found = { options.hunk or view and hunks.find(view.review, view.index) or nil }
  found = #found > 0 and found or hunks.at(0, vim.fn.line("."))
  if whole_review then
    local seen = {}
    found = vim.tbl_filter(function(hunk)
      local is_new = not seen[hunk.review]
      seen[hunk.review] = true
      return is_new
    end, #found > 0 and found or hunks.of(0))
  end
  if #found == 0 then
    return say.warn(#hunks.open() > 0 and "No hunk here. :Pillion next goes to one." or "Nothing to review.")
  elseif #found == 1 then
    return act(found[1])
  end
  vim.ui.select(found, { prompt = "Which one?", format_item = hunks.describe }, function(hunk)
    vim.cmd.redraw()
    return hunk and say.guarded(act, hunk)
  end)
end

local function answer(hunk, choice, whole_review, reason)
  local were_taken, had_drafts = views.submit_drafts(hunk.review)
  if not were_taken and choice == "accept" then
    return
  end
  local params = { review = hunk.review, choice = choice, reason = reason }
  if not whole_review then
    params.hunk, params.seen = hunk.index, not had_drafts and hunk.state or nil
  end
  local _, done = link.ask(hunk.client, "pillion/answer", params)
  local view = vim.b.pillion_hunk
  if done and view and not vim.bo.modified then
    vim.cmd(view.index and "silent! close" or "silent! tabclose")
  end
end

local function answering(choice, whole_review)
  return function(options)
    with_hunk(options, whole_review, function(hunk)
      if whole_review and choice == "accept" and hunk.kind == "conflict" then
        return say.warn("Accepting replaces your lines, so a conflict is answered hunk by hunk.")
      end
      answer(hunk, choice, whole_review, options.text)
    end)
  end
end

M.accept, M.reject, M.both = answering("accept"), answering("reject"), answering("both")
M["accept-all"], M["reject-all"] = answering("accept", true), answering("reject", true)

function M.why(options)
  with_hunk(options, false, function(hunk)
    vim.ui.input({ prompt = "Reject because: " }, function(reason)
      vim.cmd.redraw()
      return reason and say.guarded(answer, hunk, "reject", false, reason)
    end)
  end)
end

function M.edit(options)
  with_hunk(options, false, function(hunk)
    if not hunk.editable then
      return say.warn("Only proposed text can be edited.")
    end
    views.edit(hunk)
  end)
end

function M.diff(options)
  with_hunk(options, true, views.side_by_side)
end

local function shows_files(window)
  local is_floating = vim.api.nvim_win_get_config(window).relative ~= ""
  return vim.bo[vim.api.nvim_win_get_buf(window)].buftype == "" and not vim.wo[window].winfixbuf and not is_floating
end

local function go_to(place)
  if not place then
    return say.info("Nothing to review.")
  end
  if place.uri ~= vim.uri_from_bufnr(0) and not shows_files(0) then
    local window = vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(shows_files)
    vim.cmd(window and vim.api.nvim_win_get_number(window) .. "wincmd w" or "new")
  end
  vim.cmd("normal! m'")
  if place.uri ~= vim.uri_from_bufnr(0) then
    vim.cmd("silent hide edit " .. vim.fn.fnameescape(vim.uri_to_fname(place.uri)))
  end
  vim.fn.cursor(math.min(place.line, vim.fn.line("$")), 1)
  vim.cmd("normal! zvzz")
  hunks.visit(place.hunk)
  hunks.redraw(vim.api.nvim_get_current_buf())
  say.info(hunks.describe(place.hunk))
end

--- The first place past the cursor that `counts`, going round at the end. Hunks on one line come one by one.
local function seek(backwards, counts)
  local uri, line, visited = vim.uri_from_bufnr(0), vim.fn.line("."), hunks.visited or {}
  local places = backwards and vim.iter(hunks.open()):rev():totable() or hunks.open()
  local is_past_visited = false
  for _, place in ipairs(places) do
    local is_here = place.uri == uri and place.line == line
    local is_later = place.uri > uri or (place.uri == uri and place.line > line)
    if (is_here and is_past_visited or not is_here and is_later ~= backwards) and counts(place, uri) then
      return go_to(place)
    end
    is_past_visited = is_past_visited or (place.hunk.review == visited.review and place.hunk.index == visited.index)
  end
  go_to(places[1])
end

local function any()
  return true
end

function M.next()
  seek(false, any)
end

function M.previous()
  seek(true, any)
end

M["next-file"] = function()
  seek(false, function(place, uri)
    return place.uri ~= uri
  end)
end

function M.list()
  hunks.fill_quickfix()
  vim.cmd("botright copen")
end

local function send(options, note)
  local client = link.of(0)
  if not client then
    return say.warn("This buffer has no file that Pillion knows.")
  end
  local params = { uri = vim.uri_from_bufnr(0), note = note }
  if options.lines then
    params.range =
      { start = { line = options.lines[1] - 1, character = 0 }, ["end"] = { line = options.lines[2], character = 0 } }
  end
  local function to(agent)
    params.agent = agent
    local result = link.ask(client.id, "pillion/send", params)
    if result then
      say.info("Sent to " .. result.agent .. ".")
    end
  end
  local agents = status.of(client).agents
  if options.text or #agents < 2 then
    return to(options.text)
  end
  vim.ui.select(agents, { prompt = "Send to:" }, function(agent)
    vim.cmd.redraw()
    return agent and to(agent)
  end)
end

function M.send(options)
  send(options)
end

M["send-diagnostic"] = function(options)
  local line = vim.fn.line(".")
  local notes = vim.tbl_map(function(item)
    return ("%s from %s: %s"):format(vim.diagnostic.severity[item.severity], item.source or "the editor", item.message)
  end, vim.diagnostic.get(0, { lnum = line - 1 }))
  if #notes == 0 then
    return say.warn("No diagnostic on this line.")
  end
  send({ text = options.text, lines = { line, line } }, table.concat(notes, "\n"))
end

function M.status()
  local now = status.of(link.of(0) or vim.lsp.get_clients({ name = "pillion" })[1])
  local lines = {
    now.connected and "Connected." or "Not connected: see :checkhealth pillion",
    "Agents: " .. (#now.agents > 0 and table.concat(now.agents, ", ") or "none. Run `pillion claude`."),
    "Open hunks: " .. now.hunks,
    status.withheld(0) and "This file is withheld: " .. status.withheld(0) or "This file is not withheld.",
    "",
  }
  views.popup(table.concat(vim.list_extend(lines, say.history), "\n"))
end

--- Virtual lines take no clicks, so the button is read off the screen.
local function click(mouse)
  local buf = mouse.winid ~= 0 and vim.api.nvim_win_get_buf(mouse.winid)
  local row, clicked_at = "", 0
  for column = 1, buf and #hunks.of(buf) > 0 and vim.o.columns or 0 do
    row = row .. vim.fn.screenstring(mouse.screenrow, column)
    clicked_at = column == mouse.screencol and #row or clicked_at
  end
  for _, hunk in ipairs(row ~= "" and hunks.of(buf) or {}) do
    local _, last = draw.lines(buf, hunk)
    local _, after_label = row:find(draw.label(hunk) .. " ", 1, true)
    for _, button in ipairs(after_label and math.abs(mouse.line - last) <= 1 and draw.buttons(hunk) or {}) do
      local from, to = row:find(button.text, after_label, true)
      if from and from <= clicked_at and clicked_at <= to then
        return vim.schedule(function()
          say.guarded(M[button.action], { hunk = hunk })
        end)
      end
    end
  end
end

return { by_name = M, click = click }
