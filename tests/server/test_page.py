"""Signing in, submitting, and seeing a job, on the page."""

import tarfile

import pytest
import yaml
from selenium.webdriver.common.keys import Keys

from support import controllers
from support.cluster import IMAGE, cluster_tool
from support.detached import await_nothing_but_the_record
from support.jobs import on_each_rank
from support.kinds import batch_job
from support.muster import python, role, sh
from support.page import HTML, browser
from support.server import serve

TRAINING = """import os, sys, time
rank = int(os.environ["RANK"])
for step in range(1, 7):
    print(f"rank {rank}, step {step} of 6: loss \\033[32m{1 / step:.3f}\\033[0m", *sys.argv[1:])
def await_gradients():
    time.sleep(300)
def load_batch():
    time.sleep(300)
load_batch() if rank == 2 else await_gradients()
"""


def delete(page, name):
    page.press("delete")
    page.confirm(f"Delete {name}?")
    page.until(lambda: name not in page["jobs"].text and not page["job"].is_displayed())


def test_a_token_serves_all_tabs_until_one_signs_out(local):
    with serve(local) as api, browser(local, api, signed_in=False) as page:
        page.until(page["token"].is_displayed)
        page.keys("wrong", Keys.ENTER)
        page.shows("sign-in-problem", "no valid token")
        page.review("sign-in")
        page.keys(api.token, Keys.ENTER)
        page.shows("user", "owner")
        first = page.driver.current_window_handle
        page.driver.switch_to.new_window("tab")
        page.driver.get(api.url)
        page.shows("user", "owner")
        page.tab_to("Sign out")
        page.keys(Keys.ENTER)
        page.driver.switch_to.window(first)
        page.until(lambda: page.count("#sign-in[open]"))
        assert page.js("return localStorage.getItem('token')") is None


@pytest.mark.own_cluster
def test_a_script_from_the_form_is_run_seen_and_deleted(kube):
    (kube.folder / "Train.py").write_text(TRAINING, encoding="utf-16")
    with serve(kube) as api, browser(kube, api) as page:
        page.tab_to("Submit")
        page.keys(Keys.ENTER)
        page["pick-script"].send_keys(str(kube.folder / "Train.py"))
        page.until(lambda: page["#submit [name=name]"].get_attribute("value") == "train")
        page.fill("#submit [name=image]", IMAGE)
        page.fill("#submit [name=workers]", "3")
        page.fill("#submit [name=command]", "'$HOME {{x}}'")
        page.fill("#submit [name=memory]", "lots")
        page.press("send")
        page.shows("findings", "lots")
        assert api("GET", "/v1/jobs") == []
        page.fill("#submit [name=memory]", "500Mi")
        page.review("form")
        page.send("train")
        page.until(lambda: page.focus == page["name"])

        page.shows("log-count", "18 lines")
        page.shows("log", "rank 2, step 6 of 6: loss 0.167 $HOME {{x}}")
        page.shows("phase", "Running")
        page.shows("facts", "3/3 ready · 0 restarts")
        assert "submitted" in page["facts"].text
        page.shows("coordinator", "The coordinator")
        assert page.count("#members tr") == page.count("#start-up .lane") == 3
        page.until(lambda: page["#members td:nth-child(4)"].text not in ("–", "0s"))
        page.review("overview")

        page.tab("stacks")
        page.shows("#stacks .stack", "1 process: worker-1")
        assert "in load_batch" in page["#stacks .stack"].text and "Silent: " in page["stacks"].text
        page.review("stacks")
        page.tab("usage")
        page.shows("readings", "500 MiB")
        lines = "return Chart.getChart(arguments[0]).data.datasets.map((each) => [each.label, each.data.length > 1])"
        for chart in ("chart-cpu", "chart-memory"):
            wanted = [[name, True] for name in ("master-0", "worker-0", "worker-1")]
            page.until(lambda chart=chart, wanted=wanted: page.js(lines, chart) == wanted)
        assert not page["chart-gpu"].is_displayed()
        page.review("usage")
        page.tab("spec")
        page.shows("spec", "kind: PyTorchJob")
        assert "def load_batch():" in map(str.strip, page["spec"].text.split("\n"))
        page.review("spec")

        page.tab_to("Delete…")
        page.keys(Keys.ENTER)
        page.shows("confirm", "This stops it.")
        page.review("confirm")
        page.js("window.phases = new Set()")
        page.js("new MutationObserver(() => phases.add(phase.textContent)).observe(phase, {childList: true})")
        page.keys(Keys.TAB, Keys.ENTER)
        page.until(lambda: not page["job"].is_displayed())
        assert page.js("return [...phases]") == ["Deleting"] and api("GET", "/v1/jobs") == []
        assert page.focus == page["filter"]
        await_nothing_but_the_record(kube)


@pytest.mark.own_cluster
def test_a_file_is_checked_run_edited_and_run_again(kube):
    worker = role(sh('echo "first $1"; exit 3', HTML), restart={"policy": "on-failure", "limit": 1, "backoff": 0})
    text = yaml.safe_dump({"name": "demo", "roles": {"w": worker}}, sort_keys=False, width=200)
    (kube.folder / "demo.yaml").write_text(text.replace("image:", "imag:").replace("\n", "\r\n"), encoding="utf-8-sig")
    with serve(kube) as api, browser(kube, api) as page:
        page.write("")
        page.choose("example", "RayJob")
        assert "kind: RayJob" in page["document"].get_attribute("value")
        page["pick-document"].send_keys(str(kube.folder / "demo.yaml"))
        page.until(lambda: "imag:" in page["document"].get_attribute("value"))
        page.press("check")
        page.shows("findings", 'Line 4: roles.w.imag: unknown key "imag"; did you mean "image"')
        assert page["#gutter mark"].text == "4" and kube.namespace.session_objects() == []
        page.review("mistake")
        page.press("#findings button")
        page.keys(*[Keys.RIGHT] * 8, "e")
        page.send("demo")
        page.shows("reason", "w-0 exited with status 3, after 1 restart")
        page.shows("failure", f"first {HTML}")
        page.shows("facts", "1 restart")
        await_nothing_but_the_record(kube)

        page.tab("timeline")
        page.shows("moments", "failed")
        sorts = page.js(
            "return [...moments.rows].map((row) => row.cells[2].textContent + ' ' + row.cells[4].textContent)"
        )
        wanted = ["State submitted", "Kubernetes Scheduled", "Restart restarting: exited with status 3", "State ending"]
        places = [next(at for at, each in enumerate(sorts) if each.startswith(start)) for start in wanted]
        assert places == sorted(places)
        page.review("timeline")
        page.tab("spec")
        page.shows("spec", "onerror")

        page.tab("overview")
        page.shows("phase", "Failed")
        page.press("again")
        page.shows("submit-title", "Run demo again")
        page.paste(
            "document", page["document"].get_attribute("value").replace("first", "second").replace("; exit 3", "")
        )
        page.send("demo")
        page.until(lambda: page["log"].text == f"[w-0] second {HTML}", "the log is not the new run's")
        page.shows("reason", "All programs have exited")
        page.choose("run", "Failed")
        page.shows("log", "first")
        assert page["phase"].text == "Failed" and "second" not in page["log"].text

        page.write(text)
        page.press("send")
        page.shows("findings", "This name is in use")
        assert "--" not in page["findings"].text
        page.keys(Keys.ESCAPE)
        page.choose("run", "Latest")
        page.shows("phase", "Running")
        delete(page, "demo")


@pytest.mark.own_cluster
def test_a_held_job_has_its_whole_log_and_its_results(kube):
    noise = "import os\nfor n in range(100202): print(n, os.urandom(12).hex())\nopen('model', 'w').write('weights')"
    session = {
        "name": "demo",
        "roles": {"w": role(python(noise), workdir="{{workspace}}", collect=["model"])},
        "until": "w",
    }
    with serve(kube) as api, browser(kube, api) as page:
        page.write(session)
        page.send("demo")
        page.shows("kept", "Its results and its whole log are held until")
        page.driver.refresh()
        page.shows("log-count", "100,202 lines")
        page.until(lambda: page.count("#start-up .lane") == 1)
        with tarfile.open(page.download("results", "demo-results.tar")) as results:
            assert results.extractfile("results/w-0/model").read() == b"weights"
        assert kube.status()["results"]["state"] == "waiting"
        page.review("held")
        page.press("delete")
        page.confirm("Its results are discarded")
        page.until(lambda: not page["job"].is_displayed())
        await_nothing_but_the_record(kube)


@pytest.mark.own_cluster
def test_a_job_of_the_clusters_own_controller(kube):
    """Kubernetes runs a Job as an operator would run its kind: muster has no part in its pods."""
    with serve(kube) as api, browser(kube, api) as page:
        page.write(batch_job(python("import time; print('works', flush=True); time.sleep(300)"), 2))
        page.send("demo")
        page.shows("facts", "job, through its operator")
        page.shows("log-count", "2 lines")
        page.shows("log-limits", "come from the nodes")
        page.tab("timeline")
        page.shows("moments", "SuccessfulCreate")
        page.tab("usage")
        page.until(lambda: page["readings"].text.count(" cores") == 2)
        page.press("again")
        page.until(lambda: "name: demo-2\n" in page["document"].get_attribute("value"))
        page.send("demo-2")
        page.shows("log-count", "2 lines")
        delete(page, "demo-2")
        page.visit("demo")
        kube.namespace.kubectl("delete", "job", "demo", "--cascade=foreground")
        page.shows("phase", "Gone")
        assert not page["delete"].is_displayed()


@pytest.mark.disruptive
@pytest.mark.long
def test_a_job_that_the_real_operator_runs(kube):
    program = python("import os, time; print('rank', os.environ['RANK'], flush=True); time.sleep(5); 1 / 0")
    with controllers.training(), serve(kube) as api, browser(kube, api) as page:
        page.write(on_each_rank(program, 0))
        page.send("demo")
        page.shows("facts", "pytorchjob, through its operator")
        page.shows("log", "rank 0")
        page.shows("failure", "ZeroDivisionError")
        page.tab("spec")
        page.shows("spec", "kind: PyTorchJob")
        delete(page, "demo")


@pytest.mark.own_cluster
def test_advice_names_no_flag(kube):
    with serve(kube) as api, browser(kube, api) as page:
        page.press("open-submit")
        fields = {"name": "greedy", "image": IMAGE, "memory": "100Mi", "command": "exec python3 -c 'b\"x\" * 10**9'"}
        for name, text in fields.items():
            page.fill(f"#submit [name={name}]", text)
        page.send("greedy")
        page.shows("advice", "give it more memory")
        assert "--" not in page["verdict"].text + page["members"].text
        await_nothing_but_the_record(kube)

        # The tab that has sent a form gets that back, and not its manifest.
        page.driver.refresh()
        page.press("again")
        page.shows("submit-title", "Run greedy again")
        assert {name: page[f"#submit [name={name}]"].get_attribute("value") for name in fields} == fields


def test_gpus_have_charts(local):
    """A script stands in for nvidia-smi."""
    (local.folder / "bin").mkdir()
    (local.folder / "bin/nvidia-smi").write_text("#!/bin/sh\necho '0, 87, 2048, 81920'\n")
    (local.folder / "bin/nvidia-smi").chmod(0o755)
    env = {"PATH": f"{local.folder}/bin:{local.env['PATH']}"}
    session = local.up(roles={"w": role(sh("exec sleep 300"))}, env=env).ready()
    with serve(local) as api, browser(local, api) as page:
        page.visit("demo")
        page.tab("usage")
        page.until(page["chart-gpu"].is_displayed)
        assert page["chart-gpu-memory"].is_displayed()
        assert page.js("return Chart.getChart('chart-gpu').data.datasets[0].label") == "w-0, GPU 0"
    session.stop()


@pytest.mark.disruptive
@pytest.mark.long
def test_the_page_outlasts_the_api_server(kube):
    """The garbage collector takes about a minute to come back, and the deletion at the end waits for it."""
    program = sh("seq 3; until [ -e /tmp/more ]; do sleep 0.1; done; seq 4 6; exec sleep 300")
    with serve(kube) as api, browser(kube, api) as page:
        page.write(on_each_rank(program, 0))
        page.send("demo")
        page.shows("log-count", "3 lines")
        cluster_tool("stop-api")
        try:
            page.shows("connection", "cannot reach the API server")
        finally:
            cluster_tool("start-api")
        page.until(lambda: not page["connection"].text)
        kube.namespace.kubectl("exec", "demo-master-0", "--", "touch", "/tmp/more")
        page.shows("log", "] 6")
        assert page["log"].text.split("\n") == [f"[master-0] {n}" for n in range(1, 7)]
        delete(page, "demo")
