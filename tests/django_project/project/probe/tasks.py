import asyncio
import os
import threading
import time

from asgiref.sync import async_to_sync, sync_to_async
from django.db import connection
from django.tasks import task
from shop.models import Order

from queuety_async.integrations.django import app

ran = []
released = threading.Event()


class Declined(Exception):
    pass


@task
def note(value, *, twice=False):
    ran.append(value)
    return (value, value) if twice else value


@task(takes_context=True, max_attempts=2)
async def decline(context):
    ran.append((context.attempt, len(context.task_result.errors), context.task_result.status))
    raise Declined("no") if context.attempt == 1 else KeyError("never")


@task(timeout=0.05, max_attempts=1)
def overrun():
    time.sleep(0.2)


@task(executor="process")
def elsewhere():
    note.enqueue("from a child")
    return [os.getpid(), Order.objects.count()]


def count_connections():
    with connection.cursor() as cursor:
        own = "pg_stat_activity where datname = current_database()"
        cursor.execute(f"select count(*), pg_sleep(0.2) from {own}")
        return cursor.fetchone()[0]


@task(max_attempts=1)
def query():
    return count_connections()


@task(max_attempts=1)
async def aquery():
    return await sync_to_async(count_connections)()


@task(max_attempts=3)
async def patient():
    return await Order.objects.acount()


@task
async def linger():
    """It keeps its thread's connection open, as jobs do on a busy worker."""
    await sync_to_async(lambda: connection.cursor().execute("select 'lingering'"))()
    await asyncio.Event().wait()


@task(executor="process")
async def disconnect():
    def use_and_break():
        Order.objects.count()
        connection.connection.close()

    await sync_to_async(use_and_break)()


@task
def nest():
    return async_to_sync(app.dispatch_sync)(elsewhere.module_path, {})


@task
async def hog():
    await sync_to_async(lambda: (ran.append("hogging"), released.wait(30)))()


@task
async def idle():
    pass
