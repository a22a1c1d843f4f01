"""Learning each metric's impact from what nodes use. No I/O and no clock."""
