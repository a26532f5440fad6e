"""All that a program's proof trusts, an obligation a file, and the gate before a launch."""
