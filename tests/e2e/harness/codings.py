"""Compressed replies. A request waits only briefly for one, so a busy machine may need retries."""

from .system import wait_for


def get_encoded(client, path, headers):
    def encoded():
        response = client.get(path, headers)
        return "content-encoding" in response.headers and response
    return wait_for(encoded, f"{path} to be compressed")
