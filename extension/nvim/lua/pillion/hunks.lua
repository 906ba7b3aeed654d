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

--- The hunk on a line, or else the one that the line comes straight after.
function M.at(buf, line)
  local above
  for _, hunk in ipairs(M.of(buf)) do
    local first, last = draw.lines(buf, hunk)
    if first <= line and line <= last and (hunk.state == "open" or not above) then
      above = hunk
      if hunk.state == "open" then
        break
      end
    elseif line == last + 1 and hunk.start == hunk["end"] then
      above = hunk
    end
  end
  return above
end

local function quickfix_items()
  return vim.tbl_map(function(place)
    local shown = place.hunk.new[1] or place.hunk.old[1] or {}
    local text = vim.trim(table.concat(vim.tbl_map(function(piece)
      return piece[1]
    end, shown)))
    return { filename = vim.uri_to_fname(place.uri), lnum = place.line, text = draw.label(place.hunk) .. ": " .. text }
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
