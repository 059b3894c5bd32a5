"""The `gpmr` command, run in this process."""

from click.testing import CliRunner

from gpmr.cli.main import app


def invoke(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
