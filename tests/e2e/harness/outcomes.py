"""Checks many paths of one server at once."""


def outcomes(client, paths, headers=None):
    """For each path: the body of a 200, the location of a redirect, or else the status."""
    def outcome(reply):
        if reply.status == 200:
            return reply.body.decode()
        return reply.headers.get("location", reply.status)
    return {path: outcome(client.get(path, headers)) for path in paths}


def check(client, expected, headers=None):
    assert outcomes(client, expected, headers) == expected
