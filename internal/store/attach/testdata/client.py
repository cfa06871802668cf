"""What the scripts share: their arguments, and a way to the server."""

import json
import sys
import urllib.error
import urllib.request

scenario, url, root = sys.argv[1:]


def call(path, body=None):
    data = json.dumps(body).encode() if isinstance(body, dict) else body and body.encode()
    try:
        with urllib.request.urlopen(url + path, data) as reply:
            return reply.read()
    except urllib.error.HTTPError as error:
        error.add_note(error.read().decode())
        raise
