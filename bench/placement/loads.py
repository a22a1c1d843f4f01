"""The ways in which pods behave. Each takes an ordinary job, and gives one that behaves so."""

from collections.abc import Callable

import numpy as np

from bench.placement.jobs import Job

Load = Callable[[Job, np.random.Generator], Job]

# A pair is the least and the most of a uniform draw.

# In measured runs, a GPU training job draws next to nothing for this long after it starts.
_QUIET_SECONDS = (67, 141)
_RAMP_SECONDS = (180, 360)
# A first phase, such as loading data, draws enough to pass for the whole load.
_FIRST_PHASE_SECONDS = (180, 360)
_FIRST_PHASE_SHARE = 0.35
_SECONDS_BETWEEN_PAUSES = 300
_PAUSE_SECONDS = 90

_CORES_WITHOUT_REQUESTS = 0.75
_HOG_REQUEST = 0.1
_HOG_CORES = (0.6, 1.0)
_CHANCE_OF_A_HOG = 0.25
_TIMES_TOO_MUCH_REQUESTED = 10
_TIMES_THE_USUAL_USE = (0.5, 1.5)

# A registry is down from the run's start until then.
_OUTAGE_ENDS = 540.0
_CHANCE_OF_BACKING_OFF = 0.5
# Enough that two jobs hardly ever draw the same.
_WORKLOAD_NAMES = 10**9

_GPUS_OF_A_JOB = (2, 4, 8)
_CORES_FOR_A_GPU = 4
_TRAINING_CPU_SHARES = (0.3, 0.7)
_TRAINING_GPU_SHARES = (0.85, 1.0)
_MIXED_GPU_SHARES = (0.3, 1.0)
_TRAINING_QUIET_SHARE = 0.05
_SECONDS_BETWEEN_CHECKPOINTS = (300, 600)
_CHECKPOINT_SECONDS = (20, 60)
_NOTEBOOK_USES_ONE_CORE_IN = 20
_NOTEBOOK_USES_ONE_GPU_IN = 30


def ordinary(job: Job, _rng: np.random.Generator) -> Job:
    return job


def busy(job: Job, _rng: np.random.Generator) -> Job:
    return _using(job, job.request)


def without_requests(job: Job, _rng: np.random.Generator) -> Job:
    cores = _CORES_WITHOUT_REQUESTS
    return _using(job, cores)._replace(request=0.0, true_request=cores, workload="no-requests")


def late(job: Job, rng: np.random.Generator) -> Job:
    return busy(job, rng)._replace(quiet_for=rng.uniform(*_QUIET_SECONDS))


def ramping(job: Job, rng: np.random.Generator) -> Job:
    return busy(job, rng)._replace(ramps_for=rng.uniform(*_RAMP_SECONDS))


def rising(job: Job, rng: np.random.Generator) -> Job:
    """A part of its load comes at once, and the rest as a ramp."""
    return ramping(job, rng)._replace(quiet_share=_FIRST_PHASE_SHARE)


def stepping(job: Job, rng: np.random.Generator) -> Job:
    return _with_a_first_phase(busy(job, rng), rng)


def pausing(job: Job, rng: np.random.Generator) -> Job:
    """Pods that start together pause together."""
    return busy(job, rng)._replace(works_for=_SECONDS_BETWEEN_PAUSES, pauses_for=_PAUSE_SECONDS)


def far_more(job: Job, rng: np.random.Generator) -> Job:
    hog = _using(job, rng.uniform(*_HOG_CORES))
    usual = sum(_HOG_CORES) / len(_HOG_CORES)
    return hog._replace(request=_HOG_REQUEST, true_request=usual, workload="hog")


def some_far_more(job: Job, rng: np.random.Generator) -> Job:
    """One workload among ordinary ones."""
    return far_more(job, rng) if rng.random() < _CHANCE_OF_A_HOG else job


def far_less(job: Job, rng: np.random.Generator) -> Job:
    usual = job.request / _TIMES_TOO_MUCH_REQUESTED
    return _using(job, usual * rng.uniform(*_TIMES_THE_USUAL_USE))._replace(true_request=usual)


def separate(job: Job, rng: np.random.Generator) -> Job:
    """Each is a workload of its own, as in a queue of builds."""
    return job._replace(workload=f"job{rng.integers(_WORKLOAD_NAMES)}x", image="builder")


def idling(job: Job, rng: np.random.Generator) -> Job:
    """Other workloads than those of any other load."""
    return far_less(job, rng)._replace(workload=f"idle-{job.workload}")


def backing_off(job: Job, rng: np.random.Generator) -> Job:
    """Half of the pods cannot pull their image at first, and then all of those start together."""
    is_stuck = job.arrival >= 0 and rng.random() < _CHANCE_OF_BACKING_OFF
    return busy(job, rng)._replace(backs_off_until=_OUTAGE_ENDS if is_stuck else 0.0)


def training(job: Job, rng: np.random.Generator) -> Job:
    """Each is a workload of its own, which Berth has never seen."""
    gpus = int(rng.choice(_GPUS_OF_A_JOB))
    cores = _CORES_FOR_A_GPU * gpus
    return _using(job, cores * rng.uniform(*_TRAINING_CPU_SHARES))._replace(
        request=cores,
        workload=f"train{rng.integers(_WORKLOAD_NAMES)}",
        image="trainer",
        gpus=gpus,
        gpu_use=gpus * rng.uniform(*_TRAINING_GPU_SHARES),
        quiet_for=rng.uniform(*_QUIET_SECONDS),
        quiet_share=_TRAINING_QUIET_SHARE,
        works_for=rng.uniform(*_SECONDS_BETWEEN_CHECKPOINTS),
        pauses_for=rng.uniform(*_CHECKPOINT_SECONDS),
    )


def mixed_training(job: Job, rng: np.random.Generator) -> Job:
    """One job says little about the next."""
    job = training(job, rng)
    return job._replace(gpu_use=job.gpus * rng.uniform(*_MIXED_GPU_SHARES))


def notebook(job: Job, rng: np.random.Generator) -> Job:
    """It holds GPUs, and leaves them all but idle."""
    job = training(job, rng)
    job = _using(job, job.request / _NOTEBOOK_USES_ONE_CORE_IN)
    return job._replace(image="notebook", gpu_use=job.gpus / _NOTEBOOK_USES_ONE_GPU_IN)


def stepping_training(job: Job, rng: np.random.Generator) -> Job:
    return _with_a_first_phase(training(job, rng), rng)


def _with_a_first_phase(job: Job, rng: np.random.Generator) -> Job:
    seconds = rng.uniform(*_FIRST_PHASE_SECONDS)
    return job._replace(quiet_for=seconds, quiet_share=_FIRST_PHASE_SHARE)


def _using(job: Job, cores: float) -> Job:
    return job._replace(use=np.full_like(job.use, cores))
