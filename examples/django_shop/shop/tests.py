from django.db import transaction
from django.test import TestCase, TransactionTestCase

from queuety_async.integrations.django import app
from shop.models import Order
from shop.tasks import confirm


class Orders(TestCase):
    def test_an_order_is_confirmed_and_packed(self):
        with app.testing() as queue:
            placed = self.client.post("/orders", {"email": "ada@example.com"}).json()
            self.assertEqual(queue.flush().blocking(), 2)
            shown = self.client.get(f"/confirmations/{placed['confirmation']}").json()
        self.assertEqual(shown, {"status": "SUCCESSFUL"})
        self.assertTrue(Order.objects.get(confirmed=True).packed)

    def test_a_rollback_takes_its_tasks_with_it(self):
        with app.testing() as queue:
            with transaction.atomic():
                confirm.enqueue(1)
                transaction.set_rollback(True)
            queue.assert_nothing_dispatched()


class OrdersWithARealQueue(TransactionTestCase):
    def test_a_worker_runs_the_task(self):
        result = confirm.enqueue(Order.objects.create(email="ada@example.com").id)
        app.flush().blocking()
        result.refresh()
        self.assertEqual(result.return_value, "confirmed to ada@example.com")
