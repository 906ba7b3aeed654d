"""What a sandbox for shell commands must enforce.

`settings` reads the `sandbox` object of every settings layer, and decides which of its entries count. `denied_files`
turns Read and Edit deny rules into the files on the disk that they cover, since a sandbox takes names and not patterns.

This package only describes the restrictions. It does not know how any platform enforces them, and starts no process.
"""
