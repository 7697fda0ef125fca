"""`jitterscope frequency`, whose subcommands are the modules of this folder."""

from jitterscope.cli.groups import Folder

frequency = Folder(
    __name__,
    help="""Predict latency by clock; hold a deadline at the least power.

    \b
    Example, from measuring to governing:
      jitterscope frequency profile --apply -o sweep.csv -- python -u infer.py
      jitterscope frequency fit sweep.csv -o model.json
      jitterscope frequency plan model.json --deadline 8ms
      python -u infer.py | jitterscope frequency govern model.json --deadline 8ms
    """,
)
