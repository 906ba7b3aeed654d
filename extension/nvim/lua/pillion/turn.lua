-- Sends a prompt to the built-in agent, and shows the progress and the answer of its turn.
local link = require("pillion.link")
local say = require("pillion.say")
local status = require("pillion.status")
local views = require("pillion.views")

local M = {}

local last_answer

function M.ask(options)
  local client = link.of(0)
  local uri = vim.uri_from_bufnr(0)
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
  if not last_answer then
    return say.info("Pillion has not answered anything yet.")
  end
  views.popup(last_answer, "markdown")
end

function M.progress(params)
  local is_over = params.state == "done" or params.state == "failed"
  if is_over then
    status.set_activity(nil)
  elseif params.state == "waiting" then
    status.set_activity("asks you")
  else
    status.set_activity(params.text)
  end
  if params.state == "waiting" or params.state == "failed" then
    say.warn(params.text)
  elseif is_over then
    last_answer = params.text
    local fits = not last_answer:find("\n") and vim.fn.strdisplaywidth(last_answer) < vim.v.echospace - 1
    say.info(fits and last_answer or ":Pillion answer | " .. last_answer)
  end
end

return M
