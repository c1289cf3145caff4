"""Basic authentication, from both ends."""

import base64
import hashlib


def entry(name, password):
    """A line for an htpasswd file, in the one scheme that needs no other program."""
    return f"{name}:{{SHA}}{base64.b64encode(hashlib.sha1(password.encode()).digest()).decode()}\n"


def login(name, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()}
