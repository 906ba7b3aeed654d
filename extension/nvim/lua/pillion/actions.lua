-- The actions that `:Pillion`, a key or a click can run. Each takes a table of options, all of them optional: `text` is
-- the command's argument, `lines` is its range, and `hunk` is the hunk whose button was clicked.
local draw = require("pillion.draw")
local hunks = require("pillion.hunks")
local link = require("pillion.link")
local say = require("pillion.say")
local status = require("pillion.status")
local turn = require("pillion.turn")
local views = require("pillion.views")

local M = { ask = turn.ask, answer = turn.answer }

local function first_of_each_review(list)
  local seen = {}
  local firsts = {}
  for _, hunk in ipairs(list) do
    if not seen[hunk.review] then
      seen[hunk.review] = true
      table.insert(firsts, hunk)
    end
  end
  return firsts
end

--- Calls `act` with the hunk that the user means: the clicked one, the current view's, or the one at the cursor.
--- With `whole_review`, any hunk of the buffer can stand for its review. If several fit, the user picks one.
local function with_hunk(options, whole_review, act)
  local view = vim.b.pillion_hunk
  if view and not view.index and not whole_review then
    return say.warn("This view shows a whole review. Answer all of it, or press q.")
  end
  local chosen = options.hunk
  if not chosen and view then
    chosen = hunks.find(view.review, view.index)
  end
  local found = chosen and { chosen } or hunks.at(0, vim.fn.line("."))
  if whole_review then
    if #found == 0 then
      found = hunks.of(0)
    end
    found = first_of_each_review(found)
  end
  if #found == 0 then
    return say.warn(#hunks.open() > 0 and "No hunk here. :Pillion next goes to one." or "Nothing to review.")
  elseif #found == 1 then
    return act(found[1])
  end
  vim.ui.select(found, { prompt = "Which one?", format_item = hunks.describe }, function(hunk)
    vim.cmd.redraw()
    if hunk then
      say.guarded(act, hunk)
    end
  end)
end

local function answer(hunk, choice, whole_review, reason)
  local drafts_saved, had_drafts = views.submit_drafts(hunk.review)
  if not drafts_saved and choice == "accept" then
    return
  end
  local params = { review = hunk.review, choice = choice, reason = reason }
  if not whole_review then
    params.hunk = hunk.index
    if not had_drafts then
      params.seen = hunk.state
    end
  end
  local _, done = link.ask(hunk.client, "pillion/answer", params)
  local view = vim.b.pillion_hunk
  if done and view and not vim.bo.modified then
    vim.cmd(view.index and "silent! close" or "silent! tabclose")
  end
end

local function answer_action(choice, whole_review)
  return function(options)
    with_hunk(options, whole_review, function(hunk)
      if whole_review and choice == "accept" and hunk.kind == "conflict" then
        return say.warn("Accepting replaces your lines, so a conflict is answered hunk by hunk.")
      end
      answer(hunk, choice, whole_review, options.text)
    end)
  end
end

M.accept = answer_action("accept")
M.reject = answer_action("reject")
M.both = answer_action("both")
M["accept-all"] = answer_action("accept", true)
M["reject-all"] = answer_action("reject", true)

function M.why(options)
  with_hunk(options, false, function(hunk)
    vim.ui.input({ prompt = "Reject because: " }, function(reason)
      vim.cmd.redraw()
      if reason then
        say.guarded(answer, hunk, "reject", false, reason)
      end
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

--- Moves the cursor to a place from `hunks.open()`, in a window that can show a file.
local function go_to(place)
  if not place then
    return say.info("Nothing to review.")
  end
  if place.uri ~= vim.uri_from_bufnr(0) and not shows_files(0) then
    local window = vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(shows_files)
    if window then
      vim.cmd(vim.api.nvim_win_get_number(window) .. "wincmd w")
    else
      vim.cmd("new")
    end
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

--- Goes to the next open hunk that `matches`, wrapping around at the end. Hunks on one line are visited one by one.
local function seek(backwards, matches)
  local uri = vim.uri_from_bufnr(0)
  local line = vim.fn.line(".")
  local visited = hunks.visited or {}
  local places = backwards and vim.iter(hunks.open()):rev():totable() or hunks.open()
  local is_past_visited = false
  for _, place in ipairs(places) do
    local is_here = place.uri == uri and place.line == line
    local is_later = place.uri > uri or (place.uri == uri and place.line > line)
    local is_ahead
    if is_here then
      is_ahead = is_past_visited
    elseif backwards then
      is_ahead = not is_later
    else
      is_ahead = is_later
    end
    if is_ahead and matches(place, uri) then
      return go_to(place)
    end
    if place.hunk.review == visited.review and place.hunk.index == visited.index then
      is_past_visited = true
    end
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

--- Mentions the file, or the lines in `options`, to an agent. `options.text` may name the agent.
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
  local function send_to(agent)
    params.agent = agent
    local result = link.ask(client.id, "pillion/send", params)
    if result then
      say.info("Sent to " .. result.agent .. ".")
    end
  end
  local agents = status.of(client).agents
  if options.text or #agents < 2 then
    return send_to(options.text)
  end
  vim.ui.select(agents, { prompt = "Send to:" }, function(agent)
    vim.cmd.redraw()
    if agent then
      send_to(agent)
    end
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
  local current = status.of(link.of(0) or vim.lsp.get_clients({ name = "pillion" })[1])
  local lines = {
    current.connected and "Connected." or "Not connected: see :checkhealth pillion",
    "Agents: " .. (#current.agents > 0 and table.concat(current.agents, ", ") or "none. Run `pillion claude`."),
    "Open hunks: " .. current.hunks,
    status.withheld(0) and "This file is withheld: " .. status.withheld(0) or "This file is not withheld.",
    "",
  }
  views.popup(table.concat(vim.list_extend(lines, say.history), "\n"))
end

--- The text of the screen row under the mouse, and the byte offset in it at which the clicked cell ends.
local function screen_row(mouse)
  local row = ""
  local clicked_at = 0
  for column = 1, vim.o.columns do
    row = row .. vim.fn.screenstring(mouse.screenrow, column)
    if column == mouse.screencol then
      clicked_at = #row
    end
  end
  return row, clicked_at
end

--- Runs the action of the hunk's button under the mouse, if there is one.
--- Virtual lines do not receive clicks, so the button is found by reading the screen.
local function click(mouse)
  if mouse.winid == 0 then
    return
  end
  local buf = vim.api.nvim_win_get_buf(mouse.winid)
  if #hunks.of(buf) == 0 then
    return
  end
  local row, clicked_at = screen_row(mouse)
  for _, hunk in ipairs(hunks.of(buf)) do
    local _, last = draw.lines(buf, hunk)
    local _, after_label = row:find(draw.label(hunk) .. " ", 1, true)
    if after_label and math.abs(mouse.line - last) <= 1 then
      for _, button in ipairs(draw.buttons(hunk)) do
        local from, to = row:find(button.text, after_label, true)
        if from and from <= clicked_at and clicked_at <= to then
          return vim.schedule(function()
            say.guarded(M[button.action], { hunk = hunk })
          end)
        end
      end
    end
  end
end

return { by_name = M, click = click }
