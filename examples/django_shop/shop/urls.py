from django.db import transaction
from django.http import Http404, JsonResponse
from django.tasks.exceptions import TaskException
from django.urls import path
from django.views.decorators.http import require_POST

from shop.models import Order
from shop.tasks import Pack, confirm


@require_POST
def place(request):
    with transaction.atomic():  # the order and its jobs are stored together, or not at all
        order = Order.objects.create(email=request.POST["email"])
        confirmation = confirm.enqueue(order.id)
        Pack.dispatch(order.id).after(int(confirmation.id)).blocking()
    return JsonResponse({"confirmation": confirmation.id})


def confirmation(request, result_id):
    try:
        return JsonResponse({"status": confirm.get_result(result_id).status})
    except TaskException:
        raise Http404 from None


urlpatterns = [path("orders", place), path("confirmations/<result_id>", confirmation)]
