"""Start a labelling command as a user would, and talk to it."""

import json
import subprocess
import sys
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener


@contextmanager
def serving(*arguments, port=0):
    """The server's process, with the address from its first line as `url`."""
    command = [sys.executable, "-m", "vlmcap", *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url.startswith("http://127.0.0.1:")
            yield process
        finally:
            process.kill()


def fetch(url, body=None, **headers):
    """The status and the content of a request."""
    data = None if body is None else json.dumps(body).encode()
    request = Request(
        url, data, {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
    )
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
            return response.status, response.read()
    except HTTPError as error:
        with error:
            return error.code, error.read()


def post(url, action, **body):
    status, content = fetch(f"{url}api/{action}", body)
    assert status == 200, content
    return json.loads(content)


def press(page, key):
    """Press a key, and wait until the page has dealt with it."""
    page.keyboard.press(key)
    ready(page)


def ready(page):
    page.wait_for_selector("body[data-ready=yes]")
