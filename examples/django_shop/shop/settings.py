import os
from pathlib import Path

SECRET_KEY = "only for this example"
DEBUG = True
ROOT_URLCONF = "shop.urls"

INSTALLED_APPS = ["queuety_async.integrations.django", "shop"]
TASKS = {"default": {"BACKEND": "queuety_async.integrations.django.Backend"}}

# Set PGDATABASE, and libpq's other variables as needed, to use Postgres.
if name := os.environ.get("PGDATABASE"):
    DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": name}}
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": Path(__file__).parent.parent / "shop.db",
            "OPTIONS": {"transaction_mode": "IMMEDIATE"},
        }
    }
