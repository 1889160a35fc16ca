"""Stands in for GraphScope 0.13's learning server: it answers each connection with what it was given."""

import base64
import json
import socket
import sys

handle, config = (json.loads(base64.b64decode(text)) for text in sys.argv[1:3])
if config.get("fail"):
    sys.exit("no such label")
port = int(handle["server"].split(",")[int(sys.argv[3])].split(":")[1])
with socket.create_server(("", port)) as listener:
    while True:
        with listener.accept()[0] as peer:
            peer.sendall(json.dumps({"index": int(sys.argv[3]), "port": port, "size": len(handle["blob"])}).encode())
