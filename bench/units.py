"""Units that the benchmarks convert between."""

# In seconds.
MINUTE = 60.0
HOUR = 3600.0

MILLISECONDS_IN_A_SECOND = 1000
MICROSECONDS_IN_A_SECOND = 1e6

BYTES_IN_A_KB = 1000
BYTES_IN_A_KIB = 1024
BYTES_IN_A_MB = 1e6
