from dataclasses import dataclass

from django.tasks import task

from queuety_async import Job
from shop.models import Order


@task(max_attempts=5, rate_limit=(100, 1))
def confirm(order_id: int) -> str:
    order = Order.objects.get(id=order_id)
    order.confirmed = True
    order.save(update_fields=["confirmed"])
    return f"confirmed to {order.email}"


@dataclass
class Pack(Job):
    order_id: int

    async def handle(self) -> None:
        await Order.objects.filter(id=self.order_id).aupdate(packed=True)
