"""The lightweight scheduler: filters by Kubernetes' rules, ranks by the scorer, binds.

Imports go down this list.

    service.py, loop.py, shadow.py  hold the election, and run the thread that feeds the engine
    showing.py                      sets the gauges, and sends the statement of accounts
    writes/                         carries out commands
    engine.py                       says when to run a cycle, and a step of shedding
    cycle.py, shedding/             decide; see actions.py, victims.py and throttling/feedback.py
    placement/                      has admission, gating, gangs, Kubernetes' rules and preemption
    accounting/                     says what is reserved for whom, and why the accounts hold a pod
    queue/                          keeps waiting pods' states, order and statuses
    cache/                          is the cluster, trimmed to what is read
"""
