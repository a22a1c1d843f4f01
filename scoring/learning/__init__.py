"""Learning each metric's impact from what nodes use. No I/O and no clock.

The model is linear with a first-order lag: a metric follows each resource's use times a *gain*, and
settles with one time constant. It is fitted by ridge regression on first differences. Pods are
charged the upper end of each gain's confidence interval, so doubt makes Berth slow and not unsafe.

    estimator.py      turns a config's measurements into the inputs of one step
    node_load.py      differences and lags the nodes' use, once for all metrics
    changes.py        screens out the readings of glitching and stuck sensors
    metric_models.py  sets up the regression for one metric or budget
    regression.py     fits it
    bounds.py         turns a fit into likely and cautious gains
    charges.py        turns those into the impact that is published
    workloads.py      finds the workloads that use more than they request
"""
