"""The app for the command line, whose worker processes have to set Django up themselves."""

import django
from django.apps import apps

from queuety_async.integrations.django.project import prepare_for_commands, the_app

if not apps.ready:
    django.setup()

app = the_app()
prepare_for_commands()
