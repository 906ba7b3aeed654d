"""Pages and searches. Whatever they bring is a stranger's text."""
