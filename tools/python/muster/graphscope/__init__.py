"""Lets GraphScope 0.29's own coordinator run on muster: `python -m muster.graphscope --config-file FILE`."""
