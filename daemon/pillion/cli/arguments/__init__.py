"""Each command's arguments, by area. These modules import nothing heavy, since every command loads them all."""
