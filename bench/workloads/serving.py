"""A server that a whole team uses, and its page with a very long log."""

import asyncio
import contextlib
import json
import re
import statistics
import time
import urllib.parse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from harness import MUSTER, PATIENCE, READY, Figure, Running, check, in_turns, namespace, output_of, session_file

JOBS = 20
LINES = 1_000_000
WRITER = f"""import time
for n in range({LINES}):
    print(f"epoch {{n // 10000}} step {{n}} loss={{1 / (n + 1):.6f}} \\033[32mok\\033[0m", "." * 30)
time.sleep(3600)"""
# Calls `step` once a frame until it gives true, and gives the frames' lengths in milliseconds.
EACH_FRAME = """
const eachFrame = (step) => new Promise((done) => {
  const lengths = [];
  let last = performance.now();
  const frame = () => {
    lengths.push(performance.now() - last);
    last = performance.now();
    step(lengths.length) ? done(lengths) : requestAnimationFrame(frame);
  };
  requestAnimationFrame(frame);
});
const [log, field, matches] = ["log", "log-search", "log-matches"].map((id) => document.getElementById(id));
"""
WHEEL = "log.scrollTop = log.scrollHeight / 2; return eachFrame((n) => (log.scrollTop += 100, n == 300));"
DRAG = "return eachFrame((n) => (log.scrollTop = log.scrollHeight * n / 301, n == 300));"
SEARCH = """
field.value = arguments[0];
field.dispatchEvent(new Event("input"));
return eachFrame((n) => n > 1 && matches.textContent == "1 of 1 match");
"""


@contextlib.contextmanager
def server(*flags: str) -> Iterator[tuple[Running, str]]:
    """Gives it with the link that it prints."""
    with Running(MUSTER, "serve", "--port=0", *flags) as process:
        process.sees("serving at")
        yield process, re.findall(r"serving at (\S+)", process.output)[0]


async def ask(link: str, path: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    url = urllib.parse.urlsplit(link)
    reader, writer = await asyncio.open_connection(url.hostname, url.port, limit=1 << 24)
    token = url.fragment.removeprefix("token=")
    writer.write(f"GET {path} HTTP/1.1\r\nHost: {url.netloc}\r\nAuthorization: Bearer {token}\r\n\r\n".encode())
    return reader, writer


def slowest_list(link: str, clients: int) -> float:
    """Milliseconds, from when all of them begin."""

    async def one() -> bytes:
        reader, writer = await ask(link, "/v1/jobs")
        with contextlib.closing(writer):
            return await reader.read()

    async def together() -> float:
        start = time.monotonic()
        replies = await asyncio.gather(*(one() for _ in range(clients)))
        took = time.monotonic() - start
        check(all(len(json.loads(each.partition(b"\r\n\r\n")[2])) == JOBS for each in replies), "a list is short")
        return 1000 * took

    return asyncio.run(together())


def connections_with(place: str, clients: int) -> float:
    """To the API server, while each client follows the list of jobs and one job's log."""

    async def follow(process: Running, link: str) -> int:
        streams = [await ask(link, f"/v1/jobs/{place}/bench/logs?follow=true") for _ in range(clients)]
        streams += [await ask(link, "/v1/events") for _ in range(clients)]
        for reader, _ in streams:
            await reader.readuntil(b"}\n")
        await asyncio.sleep(2)
        sockets = output_of("ss", "-Htnp", "state", "established", "dport", "6443")
        for _, writer in streams:
            writer.close()
        return sockets.count(f"pid={process.process.pid},")

    with server("-n", place) as (process, link):
        return asyncio.run(follow(process, link))


def team(folder: Path) -> Iterator[Figure]:
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "host:local", "command": ["true"]}]}
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": {"suspend": True, "template": {"spec": pod}}}
    waiting = "\n---\n".join(json.dumps({**job, "metadata": {"name": f"job-{n}"}}) for n in range(JOBS - 1))
    file = session_file(folder, 2, "sh", "-c", "echo up; exec sleep 3600")
    with namespace() as place:
        output_of(MUSTER, "submit", "-", "-n", place, stdin=waiting)
        with Running(MUSTER, "up", file, "-n", place) as session:
            session.sees(READY)
            with server("-n", place) as (_, link):
                many, lone = in_turns(31, *(partial(slowest_list, link, clients) for clients in (100, 1)))
            work = f"The slowest of 100 clients that list {JOBS} jobs at once"
            yield Figure(work, "ms", many, "A lone client", lone, 10)
            many, lone = in_turns(3, *(partial(connections_with, place, clients) for clients in (100, 1)))
            yield Figure("Connections to the API server for 100 open pages", "", many, "One page", lone, 1)
        output_of("kubectl", "delete", "jobs", "--all", "-n", place)


def page(folder: Path) -> Iterator[Figure]:
    options = webdriver.ChromeOptions()
    for flag in ("headless=new", "no-sandbox", "window-size=1280,940", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    file = session_file(folder, 1, "python3", "-c", WRITER)
    with (
        Running(MUSTER, "up", file, "--local", f"--grep=step {LINES - 1} ") as session,
        server("--local") as (_, link),
        webdriver.Chrome(options=options, service=Service("/usr/bin/chromedriver")) as driver,
    ):
        session.sees("epoch")
        driver.set_script_timeout(PATIENCE)

        def frames(script: str, *arguments: Any) -> list[float]:
            return list(driver.execute_script(EACH_FRAME + script, *arguments))

        def load() -> float:
            driver.get("about:blank")
            start = time.monotonic()
            driver.get(link.partition("#")[0] + "#-/bench?type=session&tab=log")
            frames(f"return eachFrame(() => document.getElementById('log-count').textContent == '{LINES:,} lines')")
            return time.monotonic() - start

        def slow_frame(lengths: list[float]) -> float:
            return statistics.quantiles(lengths, n=20, method="inclusive")[-1]

        driver.get(link)
        yield Figure("The page loads a million lines", "s", [load() for _ in range(5)])
        for what, script in (("scrolling through them", WHEEL), ("dragging the scroll bar across them", DRAG)):
            yield Figure(f"A slow frame while {what}", "ms", [slow_frame(frames(script)) for _ in range(5)], limit=50)
        searches = [frames(SEARCH, f"step {LINES - number} loss") for number in range(1, 8)]
        yield Figure("A slow frame while searching them", "ms", [slow_frame(each) for each in searches], limit=50)
        yield Figure("A search of all of them", "s", [sum(each) / 1000 for each in searches])
