"""Learning what pods draw. No I/O and no clock.

Pods are charged the upper end of each figure's confidence interval, so doubt makes Berth slow and
not unsafe. `estimator.py` takes each step through the two halves below, `knowledge.py` is what it
ends with, and `charges.py` turns that into the impact and the habits that are published.
`report.py` shows both to users.

**What a unit of use adds.** The model is linear with a first-order lag: a metric follows each
resource's use times a *gain*. It is fitted by ridge regression on first differences.

    first_guess.py    is the prior, from a unit or a span
    signals.py        keeps the last few readings of many series, as nodes come and go
    node_load.py      differences and lags the nodes' use, once for all metrics
    changes.py        screens out the readings of glitching and stuck sensors
    budget_model.py   chooses between a budget's sites and its nodes' meters
    metric_model.py   turns one metric's or budget's readings into evidence for a regression
    node_model.py     sets that up for a node metric, by stretches of its curve
    meter_model.py    for a budget that sums its nodes' meters
    site_model.py     for any other budget
    regression.py     fits it
    skew.py           corrects it for queries that are out of step
    bounds.py         turns a fit into likely and cautious gains

**What a template's pods do, and when.** `pod_learner.py` gathers this from each source there is.

    lives.py          follows pods from their start to their end
    blocks.py         chooses the templates and images that are fitted apart
    pod_series.py     reads a query that has a series for each pod
    drawn.py          sums up what that has shown of a template
    node_rises.py     finds the workloads that raise a node's use by more than they request
    step_sums.py      sets up a step response of the budget's or the limit's own reading
    priors.py         fits that for each pool, image and template
    shapes.py         turns such a fit into a draw, a time, and how far they are proven
    response.py       is that result, and what may be charged on the strength of it
    waves.py          bounds a wave of pods, and gives it a margin
    fits.py           keeps the latest of those, for each pool, image and template
    device_rises.py   reads what a device draws off its node's meter
    device_figure.py  allows for the next jobs drawing more than the last
    scene.py          is one step of one budget or limit, as these see it
    watching.py       keeps a cautious figure for a core and for each device
    sizing.py         sizes the gains by that, where no usage query does
    image_figures.py  says how much more a new workload of each image is charged
    evidence.py       is all of this for one budget or limit
    habits.py         takes the best of it for each template
    newcomers.py      doubts a template that has yet to be watched
"""
