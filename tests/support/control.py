"""Requests to a session's control socket."""

import http.client
import json
import os
import socket


class Connection(http.client.HTTPConnection):
    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self.path)


def request(path, method, target, body=None):
    connection = Connection("muster")
    # Through its folder, since the whole path may be too long for a socket's address.
    folder = os.open(os.path.dirname(path), os.O_PATH)
    connection.path = f"/proc/self/fd/{folder}/control.sock"
    connection.request(method, target, body if isinstance(body, str | None) else json.dumps(body))
    os.close(folder)
    return connection.getresponse()


def call(*arguments):
    with request(*arguments) as reply:
        return reply.status, json.load(reply)
