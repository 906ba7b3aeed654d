-- Asking the built-in agent, and showing how its turn goes.
local link = require("pillion.link")
local say = require("pillion.say")
local status = require("pillion.status")
local views = require("pillion.views")

local M = {}

local answer

function M.ask(options)
  local client, uri = link.of(0), vim.uri_from_bufnr(0)
  local function send(text)
    if text and text ~= "" then
      link.ask(client.id, "pillion/ask", { uri = uri, text = text })
    end
  end
  if not client then
    say.warn("This buffer has no file that Pillion knows.")
  elseif options.text then
    send(options.text)
  else
    vim.ui.input({ prompt = "Ask Pillion… " }, function(text)
      vim.cmd.redraw()
      send(text)
    end)
  end
end

function M.answer()
  if not answer then
    return say.info("Pillion has not answered anything yet.")
  end
  views.popup(answer, "markdown")
end

function M.progress(params)
  local is_over = params.state == "done" or params.state == "failed"
  status.set_activity(not is_over and (params.state == "waiting" and "asks you" or params.text) or nil)
  if params.state == "waiting" or params.state == "failed" then
    say.warn(params.text)
  elseif is_over then
    answer = params.text
    local fits = not answer:find("\n") and vim.fn.strdisplaywidth(answer) < vim.v.echospace - 1
    say.info(fits and answer or ":Pillion answer | " .. answer)
  end
end

return M
