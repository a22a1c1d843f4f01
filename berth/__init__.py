"""The command line, which wires the other packages into processes."""
