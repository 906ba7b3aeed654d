"""`pillion -p`: one turn, printed for a script."""
