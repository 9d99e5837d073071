"""Run by Django's own test runner."""

import asyncio
import io
import os
import pickle
from datetime import timedelta
from unittest import mock, skipUnless

from django.core import checks
from django.core.management import call_command
from django.db import connection, connections, transaction
from django.tasks import TaskResultStatus, default_task_backend, signals, task
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from django.test import TestCase, TransactionTestCase, modify_settings
from django.utils import timezone
from shop.models import Order
from shop.tasks import Pack

from probe.tasks import (
    Declined,
    aquery,
    decline,
    disconnect,
    elsewhere,
    hog,
    idle,
    linger,
    nest,
    note,
    overrun,
    patient,
    query,
    ran,
    released,
)
from queuety_async import JobTimeout
from queuety_async.integrations.django import app


def unused():
    pass


class InATransaction(TestCase):
    def test_a_result_is_read_back_as_it_was_enqueued(self):
        later = note.using(priority=-7, queue_name="mail", run_after=timezone.now() + timedelta(1))
        sent = later.enqueue((1, 2), twice=True)
        read = note.get_result(sent.id)
        self.assertEqual((read.task, read.args, read.kwargs), (later, [[1, 2]], {"twice": True}))
        self.assertEqual((read.status, read.attempts), (TaskResultStatus.READY, 0))
        self.assertEqual(pickle.loads(pickle.dumps(read)).task, later)
        with self.assertRaises(TaskResultMismatch):
            decline.get_result(sent.id)

    def test_a_savepoint_takes_its_task_back(self):
        with transaction.atomic():
            lost = note.enqueue(1)
            transaction.set_rollback(True)
        for result_id in (lost.id, "abc", "9" * 30, None):
            with self.assertRaises(TaskResultDoesNotExist):
                default_task_backend.get_result(result_id)

    async def test_async_code_uses_the_same_transaction(self):
        sent = await note.aenqueue(1)
        self.assertEqual(await Pack.dispatch(1), int(sent.id) + 1)
        await sent.arefresh()

    async def test_jobs_see_an_async_test_s_data(self):
        await Order.objects.acreate(email="ada@example.com")
        async with app.testing() as queue:
            ids = [await each.dispatch() for each in (patient, elsewhere, nest)]
            await queue.flush()
            results = [await app.result(job_id) for job_id in ids]
        self.assertEqual(results, [1, [os.getpid(), 1], [os.getpid(), 1]])

    def test_mistakes_are_refused(self):
        with self.assertRaises(TypeError):
            note.enqueue(object())
        with self.assertRaisesRegex(InvalidTask, "max_attempts"):
            task(max_attempts=0)(unused)
        with self.assertRaises(InvalidTask):
            note.using(queue_name="unlisted")

    def test_the_checks_name_a_missing_app(self):
        self.assertEqual(checks.run_checks(), [])
        with modify_settings(INSTALLED_APPS={"remove": "queuety_async.integrations.django"}):
            self.assertEqual([error.id for error in default_task_backend.check()], ["queuety.E001"])


class WithAWorker(TransactionTestCase):
    def setUp(self):
        ran.clear()
        self.assertEqual(app.jobs().blocking(), [])

    def test_priorities_times_and_flow_control(self):
        for priority in (-100, 0, 50, 51):
            note.using(priority=priority).enqueue(priority)
        note.using(run_after=timezone.now() + timedelta(1)).enqueue("tomorrow")
        app.flush(concurrency=1).blocking()
        for version in ("old", "new"):
            job_id = note.dispatch(version, twice=True).debounce("k", 0).blocking()
        call_command("queuety", "flush", stdout=(printed := io.StringIO()))
        self.assertEqual(ran, [51, 50, 0, -100, "new"])
        self.assertEqual(note.get_result(str(job_id)).return_value, ["new", "new"])
        self.assertIn("Ran 1 attempt", printed.getvalue())

    def test_errors_contexts_and_signals(self):
        def hear(signal, sender, task_result, **others):
            heard.setdefault(task_result.task.name, []).append(task_result.status)

        heard = {}
        for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
            signal.connect(hear)
        results = decline.enqueue(), overrun.enqueue(), note.enqueue(1)
        with self.assertLogs("django.tasks", "ERROR") as logs, self.assertLogs("queuety_async"):
            app.flush().blocking()
        for result in results:
            result.refresh()
        errors = [error.exception_class for result in results for error in result.errors]
        self.assertEqual(errors, [Declined, KeyError, JobTimeout])
        self.assertEqual([x for x in ran if x != 1], [(1, 0, "RUNNING"), (2, 1, "RUNNING")])
        self.assertEqual(heard["decline"], ["READY", "RUNNING", "RUNNING", "FAILED"])
        self.assertEqual(heard["overrun"], ["READY", "RUNNING", "FAILED"])
        self.assertEqual(heard["note"], ["READY", "RUNNING", "SUCCESSFUL"])
        self.assertTrue(all(record.exc_info for record in logs.records))
        self.assertLess(results[0].started_at, results[0].finished_at)

    def test_a_task_runs_in_a_child_process(self):
        Order.objects.create(email="ada@example.com")
        result = elsewhere.enqueue()
        app.flush().blocking()
        result.refresh()
        self.assertNotEqual(result.return_value[0], os.getpid())
        self.assertEqual((result.return_value[1], ran), (1, ["from a child"]))

    def test_an_async_task_in_a_child_leaves_no_broken_connection(self):
        async def run_twice():
            async with app.worker(processes=1):
                for job_id in await app.batch([disconnect.dispatch(), disconnect.dispatch()]):
                    await app.result(job_id)
                return [job.attempts for job in await app.jobs()]

        self.assertEqual(asyncio.run(run_twice()), [1, 1])

    def test_a_task_does_not_wait_for_threads_that_it_does_not_use(self):
        async def run_beside_hogs():
            async with app.worker():
                await app.batch(hog.dispatch() for _ in range(10))
                while len(ran) < 10:
                    await asyncio.sleep(0.01)
                try:
                    await app.result(await idle.dispatch(), timeout=20)
                finally:
                    released.set()

        asyncio.run(run_beside_hogs())

    @skipUnless(connection.vendor == "postgresql", "SQLite has no connections to run out of")
    def test_connections_stay_bounded(self):
        results = [each.enqueue() for each in (query, aquery) for _ in range(75)]
        app.flush().blocking()
        self.assertLess(max(r.task.get_result(r.id).return_value for r in results), 45)

    @skipUnless(connection.vendor == "postgresql", "only a server can fail over")
    def test_connections_mend_themselves(self):
        async def across_a_failover():
            async with app.worker():
                await run_some()
                busy = await app.batch(linger.dispatch() for _ in range(20))
                await asyncio.to_thread(end_the_jobs_connections)
                await run_some()
                for job_id in busy:
                    await app.cancel(job_id)

        async def run_some():
            for job_id in await app.batch(each.dispatch() for each in (query, patient) * 12):
                await app.result(job_id)

        def end_the_jobs_connections():
            ended = "select count(pg_terminate_backend(pid)) from pg_stat_activity where query = %s"
            with connection.cursor() as cursor:
                while not cursor.execute(ended, ["select 'lingering'"]).fetchone()[0]:
                    pass
            connection.close()

        with mock.patch.dict(connections.settings["default"], CONN_MAX_AGE=None):
            asyncio.run(across_a_failover())
