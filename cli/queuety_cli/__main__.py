"""`python -m queuety_cli`."""

import sys

from queuety_cli import main

sys.exit(main())
