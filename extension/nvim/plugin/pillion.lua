if vim.g.loaded_pillion or vim.fn.has("nvim-0.11") == 0 then
  return
end
vim.g.loaded_pillion = true
require("pillion.startup")()
