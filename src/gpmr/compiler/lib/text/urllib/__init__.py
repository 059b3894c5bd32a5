"""`urllib.parse`, for URLs that are `str`."""

from gpmr.compiler.lib.text.urllib import queries, quoting, splitting  # noqa: F401
