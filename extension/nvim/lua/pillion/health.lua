-- The report of `:checkhealth pillion`. It checks the plugin's own needs, then shows what `pillion doctor` finds.
local link = require("pillion.link")

local M = {}

local LEVELS = { ok = vim.health.ok, warning = vim.health.warn, problem = vim.health.error }

function M.check()
  vim.health.start("Pillion")
  if vim.fn.has("nvim-0.11") == 0 then
    return vim.health.error("The plugin needs Neovim 0.11 or later.")
  elseif vim.fn.executable(link.command()) == 0 then
    local advice =
      "Run `pipx install .` in Pillion's folder and then `pillion setup nvim`, or set vim.g.pillion_command."
    return vim.health.error(("`%s` cannot be run."):format(link.command()), advice)
  end
  local clients = vim.lsp.get_clients({ name = "pillion" })
  if #clients == 0 then
    vim.health.warn("No buffer is attached.", "Open a file.")
  end
  local folder = clients[1] and clients[1].root_dir or vim.fn.getcwd()
  local doctor = vim.system({ link.command(), "doctor", "--json" }, { cwd = folder, text = true }):wait(30000)
  local is_json, findings = pcall(vim.json.decode, doctor.stdout or "")
  if not is_json then
    return vim.health.error("`pillion doctor` failed: " .. (doctor.stderr or ""))
  end
  for _, finding in ipairs(findings) do
    LEVELS[finding.level](finding.text, finding.fix ~= "" and finding.fix or nil)
  end
end

return M
