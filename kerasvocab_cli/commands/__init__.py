"""One function a command. Results go to standard output, and everything else to standard error."""

from kerasvocab_cli.commands.corpora import build, report
from kerasvocab_cli.commands.exporting import export
from kerasvocab_cli.commands.migrating import migrate
from kerasvocab_cli.commands.scoring import predict
from kerasvocab_cli.commands.vocabularies import decode, encode, inspect

__all__ = ["build", "decode", "encode", "export", "inspect", "migrate", "predict", "report"]
