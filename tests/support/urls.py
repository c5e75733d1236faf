import re

from django.urls import get_resolver


def list_paths(parameter="1", patterns=None, prefix="/"):
    """Yield every URL path of the site, with `parameter` substituted for each path parameter."""
    for entry in patterns or get_resolver().url_patterns:
        path = prefix + re.sub(r"\(\?P<.*?\)|<.*?>", lambda _: parameter, str(entry.pattern)).strip("^$")
        yield from (
            list_paths(parameter, entry.url_patterns, path) if hasattr(entry, "url_patterns") else [path]
        )
