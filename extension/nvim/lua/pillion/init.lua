-- What a user's configuration can call. See `:help pillion`.
return { status = require("pillion.status").text }
