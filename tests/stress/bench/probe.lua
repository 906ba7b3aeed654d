-- Lets the benchmark run Lua in this Neovim, and time how long its main loop stands still.
local pipe = vim.uv.new_pipe()

function _G.done(value)
  pipe:write(vim.json.encode(value) .. "\n")
end

--- Answers once `is_visible` holds and the screen is drawn, with the longest stall until then in seconds.
function _G.watch(is_visible)
  local last, longest = vim.uv.hrtime(), 0
  local function tick()
    local visible = is_visible()
    if visible then
      vim.cmd.redraw()
    end
    longest, last = math.max(longest, vim.uv.hrtime() - last), vim.uv.hrtime()
    if visible then
      return _G.done(longest / 1e9)
    end
    vim.defer_fn(tick, 1)
  end
  tick()
end

pipe:connect(vim.env.PROBE, function()
  pipe:read_start(vim.schedule_wrap(function(_, code)
    assert(loadstring(code or ""))()
  end))
end)
