"""Pods, measurements and accounts. No I/O, and the scorer and the scheduler run it alike."""
