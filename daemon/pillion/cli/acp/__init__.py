"""`pillion acp`: a client of the session protocol that speaks the Agent Client Protocol to an editor."""
