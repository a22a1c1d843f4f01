"""The ways in which simulated nodes and their sensors go wrong. A run has one at most."""

from bench.units import HOUR, MINUTE

FAULTS = ("throttling", "warming", "fan", "outside", "stuck", "jumps", "dropouts", "lockstep")

# "throttling": every node protects itself, so that its heat rises more slowly past a point.
THROTTLES_FROM_DEGREES = 70
THROTTLING_DIVIDES_THE_RISE_BY = 5

# "warming": the air around every node gets warmer, from the start of the history.
WARMING_BEGINS = -HOUR
SECONDS_TO_WARM_A_DEGREE = 10 * MINUTE

# "lockstep": before the run, all the nodes go between two shares of their cores together.
LOCKSTEP_PERIOD = 10 * MINUTE
LOCKSTEP_HIGH = 0.4
LOCKSTEP_LOW = 0.1

# The rest strike only some of the nodes, part of the way into the run.
STRIKES_ONE_NODE_IN = 4
STRIKES_AT = 10 * MINUTE

# "fan": a watt brings this share more heat.
FAN_EXTRA_HEAT = 0.6
# "outside": this share of a node's cores goes to load that no request shows.
OUTSIDE_LOAD = 0.3
# "stuck" repeats a sensor's last reading. "jumps" and "dropouts" spoil a reading now and then.
JUMP_CHANCE = 0.05
JUMP_DEGREES = -40
DROPOUT_CHANCE = 0.3
