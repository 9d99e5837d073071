"""A small Django project whose tasks and jobs run on queuety-async. In this folder, run:

python manage.py migrate
python manage.py queuety work          # and, in another terminal:
python manage.py runserver
curl -d email=ada@example.com http://127.0.0.1:8000/orders
"""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
    execute_from_command_line(sys.argv)
