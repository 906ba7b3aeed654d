"""`--ssh HOST`: the session protocol over the user's own ssh."""
