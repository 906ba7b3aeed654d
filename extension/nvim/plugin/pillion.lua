-- The entry point that Neovim runs at start-up. It sets the plugin up once, in Neovim 0.11 or later.
if vim.g.loaded_pillion or vim.fn.has("nvim-0.11") == 0 then
  return
end
vim.g.loaded_pillion = true
require("pillion.startup")()
