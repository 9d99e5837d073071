"""The example's settings, with this app."""

from shop.settings import *  # noqa: F403
from shop.settings import INSTALLED_APPS, TASKS

INSTALLED_APPS += ["probe"]
TASKS["default"]["QUEUES"] = ["default", "mail"]
QUEUETY = {"retry_backoff": [0]}
