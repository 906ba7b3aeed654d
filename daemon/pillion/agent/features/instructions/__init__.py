"""Instruction files, memory and reminder rules."""
