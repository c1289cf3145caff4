"""The [status] listener."""

from .system import free_port


def status_listener():
    """A value for the `status` setting."""
    return {"listen": f"127.0.0.1:{free_port()}"}


def status_page(server, path):
    return server.get(path, port=int(server.settings["status"]["listen"].rpartition(":")[2]))


def metrics(server):
    """Every sample, by its name and labels as they are written."""
    response = status_page(server, "/metrics")
    assert response.status == 200
    samples = (line.rpartition(" ") for line in response.body.decode().splitlines())
    return {name: float(value) for name, _, value in samples if not name.startswith("#")}
