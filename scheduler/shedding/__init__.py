"""Shedding: bringing a node back under its limit, or a site under its budget. No I/O."""
