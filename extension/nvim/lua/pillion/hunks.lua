-- The hunks that the daemon has sent, by file.
local draw = require("pillion.draw")
local link = require("pillion.link")

local M = {}

local by_uri = {}
local quickfix_id

function M.of(buf)
  return by_uri[vim.uri_from_bufnr(buf)] or {}
end

function M.redraw(buf)
  if #M.of(buf) > 0 then
    draw.buffer(buf, M.of(buf))
  end
end

--- Every open hunk, by file and line.
function M.open()
  local found = {}
  for uri, hunks in vim.spairs(by_uri) do
    for _, hunk in ipairs(hunks) do
      if hunk.state == "open" then
        table.insert(found, { hunk = hunk, uri = uri, line = draw.lines(link.buffer(uri), hunk) })
      end
    end
  end
  return found
end

function M.find(review, index)
  for _, hunks in pairs(by_uri) do
    for _, hunk in ipairs(hunks) do
      if hunk.review == review and hunk.index == (index or hunk.index) then
        return hunk
      end
    end
  end
end

--- The hunks on a line, or else those that the line comes straight after. Open ones come before decided ones.
local function near(buf, line)
  local tiers = { {}, {}, {} }
  for _, hunk in ipairs(M.of(buf)) do
    local first, last = draw.lines(buf, hunk)
    if first <= line and line <= last then
      table.insert(tiers[hunk.state == "open" and 1 or 2], hunk)
    elseif line == last + 1 and hunk.start == hunk["end"] then
      table.insert(tiers[3], hunk)
    end
  end
  return vim.iter(tiers):find(next) or {}
end

--- The hunks that a key on this line could mean. Of several, the one that the user came here for.
function M.at(buf, line)
  local found = near(buf, line)
  local list = quickfix_id and vim.fn.getqflist({ id = quickfix_id, idx = 0, items = true })
  local listed = list and list.idx ~= M.visited_at_entry and (list.items[list.idx] or {}).user_data
  local sought = listed or M.visited or {}
  for _, hunk in ipairs(found) do
    if hunk.review == sought.review and hunk.index == sought.index then
      return { hunk }
    end
  end
  return found
end

function M.visit(hunk)
  M.visited = { review = hunk.review, index = hunk.index }
  M.visited_at_entry = quickfix_id and vim.fn.getqflist({ id = quickfix_id, idx = 0 }).idx
end

function M.erase(buf)
  draw.buffer(buf, {})
end

function M.describe(hunk)
  return draw.label(hunk) .. ": " .. vim.trim(draw.joined(hunk.new[1] or hunk.old[1] or {}))
end

local function quickfix_items()
  return vim.tbl_map(function(place)
    local hunk = place.hunk
    local which = { review = hunk.review, index = hunk.index }
    return { filename = vim.uri_to_fname(place.uri), lnum = place.line, text = M.describe(hunk), user_data = which }
  end, M.open())
end

function M.fill_quickfix()
  vim.fn.setqflist({}, " ", { title = "Pillion reviews", items = quickfix_items() })
  quickfix_id = vim.fn.getqflist({ id = 0 }).id
end

function M.replace(client_id, uri, hunks)
  for _, hunk in ipairs(hunks) do
    hunk.client, hunk.uri = client_id, uri
  end
  local buf = link.buffer(uri)
  by_uri[uri] = #hunks > 0 and hunks or nil
  if buf then
    draw.buffer(buf, hunks)
  end
  if quickfix_id then
    vim.fn.setqflist({}, "r", { id = quickfix_id, items = quickfix_items() })
  end
end

function M.forget(client_id)
  for uri, hunks in pairs(by_uri) do
    if hunks[1].client == client_id then
      M.replace(client_id, uri, {})
    end
  end
end

return M
