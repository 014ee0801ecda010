"""`python -m sgmarl` is the command `sgmarl`."""

import sys

from .cli import main

sys.exit(main())
