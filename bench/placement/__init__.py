"""A closed-loop simulation of placement policies, on a virtual clock."""
