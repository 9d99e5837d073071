"""What the queue should do, in a few lines of plain Python that share nothing with the engine."""

from dataclasses import dataclass, field

GROUP_LIMIT, BUDGET, RATE, TRIES = 2, 3, 2, 2
# The clock moves by multiples of TICK, so it never stops within minutes of the end of a wait.
TICK, WAIT = 600, 1000


@dataclass
class ModelJob:
    kind: str  # plain, slot, rated (which also takes a slot), or heavy
    cost: int
    queue: str
    due: int
    parents: list[int]
    status: str = "pending"
    attempts: int = 0
    running: bool = False


@dataclass
class Model:
    jobs: dict[int, ModelJob] = field(default_factory=dict)
    now: int = 0
    paused: set[str] = field(default_factory=set)
    admissions: list[int] = field(default_factory=list)

    def is_due(self, job):
        met = all(self.jobs[parent].status == "completed" for parent in job.parents)
        return job.status == "pending" and job.due <= self.now and met

    def fits(self, job):
        running = [other for other in self.jobs.values() if other.running]
        if job.kind == "heavy":
            return job.cost + sum(o.cost for o in running if o.kind == "heavy") <= BUDGET
        if job.kind == "rated" and sum(at > self.now - WAIT for at in self.admissions) >= RATE:
            return False
        slots = sum(other.kind in ("slot", "rated") for other in running)
        return job.kind == "plain" or slots < GROUP_LIMIT

    def has_reason_to_wait(self, job):
        heavy = [o for o in self.jobs.values() if o.kind == job.kind == "heavy" and self.is_due(o)]
        fits = all(map(self.fits, [job, *heavy]))  # a heavier job may be keeping room for itself
        return not self.is_due(job) or job.queue in self.paused or not fits

    def start(self, job_id):
        job = self.jobs[job_id]
        assert self.is_due(job), f"job {job_id} started early, twice or before its parents"
        assert self.fits(job), f"job {job_id} passed a limit"
        job.status, job.running = "processing", True
        job.attempts += 1
        if job.kind == "rated":
            self.admissions.append(self.now)

    def end(self, job_id, how):
        job = self.jobs[job_id]
        job.running = False
        if job.status == "cancelled":
            self.cancel(job_id)
        elif how == "complete":
            job.status = "completed"
        elif how in ("fail", "crash") and job.attempts >= TRIES:
            job.status = "buried"
        else:
            job.status = "pending"
            job.attempts -= how in ("snooze", "release")
            job.due = self.now + (WAIT if how in ("fail", "snooze") else 0)

    def cancel(self, job_id):
        self.jobs[job_id].status = "cancelled"
        for other_id, other in self.jobs.items():
            if job_id in other.parents and other.status == "pending":
                self.cancel(other_id)

    def cancelled_parents(self, job):
        return [parent for parent in job.parents if self.jobs[parent].status == "cancelled"]

    def look_at_due_jobs(self):
        due = [job for job in self.jobs.values() if job.status == "pending" and job.due <= self.now]
        for parent in [parent for job in due for parent in self.cancelled_parents(job)]:
            self.cancel(parent)
