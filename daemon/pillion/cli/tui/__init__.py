"""The built-in agent's command line. The loop runs in the daemon, and everything here is a view of its log."""
