"""The parts of a URL that must not be printed: a password, and a web address's query.

Services give their signatures and tokens many names, so no part of a query counts as harmless.
"""

from __future__ import annotations

import re

_PASSWORD = r"(?<=://)([^/:@]*):[^/]*@"
_TOKEN = r"(https?://)[^/:@?]*@"
_QUERY = r"(?s)(https?://[^?]*)\?.*"


def without_secrets(url: str) -> str:
    """Return the URL with stars for its secrets. A local path comes back as it is."""
    if "://" not in url:
        return url
    url = re.sub(_QUERY, r"\1?***", url)
    return re.sub(_PASSWORD, r"\1:***@", re.sub(_TOKEN, r"\1***@", url))


def without_secrets_in(text: str) -> str:
    """Return a text, such as a library's message, with stars for the secrets of each URL in it."""
    return re.sub(r"""[^\s'"]*://[^\s'"]*""", lambda url: without_secrets(url[0]), text)


def without_query(url: str) -> str:
    """Return a web address up to the end of its file's name. Any other path comes back as it is."""
    return re.sub(_QUERY, r"\1", url) if "://" in url else url
