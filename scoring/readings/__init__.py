"""Judging readings, so that no bad meter opens a budget or evicts a pod. No I/O and no clock.

A query's result does not say how old its samples are, nor which of a sum's series it lacks. So two
*witnesses* are asked beside it, and `judge.py` weighs what they say.

    witnesses.py     writes the two queries, for the samples' times and for a sum's parts
    expectations.py  says which values no load could explain, from the config
    meters.py        says which series are one meter's, and which node that is on
    rhythm.py        tells what has stopped from what is only slow
    stillness.py     finds steady power meters that stand still
    ages.py          finds old samples
    sums.py          follows a sum's `parts.py`, and finds those that have gone wrong
    measured_pods.py says which of those come and go with a pod
    vanished.py      says which of those that have left it may still draw
    zeros.py         tells a meter that has failed at 0 from a machine that is off
    spoilt.py        adds a sum up again without a part that is NaN or vast
    by_node.py       says what each node adds to a budget
    doubles.py       finds those that are counted twice
    faults.py        words what is found
"""
