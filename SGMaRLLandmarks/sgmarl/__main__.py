"""`python -m sgmarl` is the command `sgmarl`."""

from .cli import run

run()
