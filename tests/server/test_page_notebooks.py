"""Real Jupyter servers, made and opened on the page."""

import urllib.parse

import pytest
from selenium.webdriver.common.keys import Keys

from support.cluster import IMAGE
from support.jobs import PYTHON
from support.notebooks import RUN_CODE, traefik, volume_for
from support.page import browser
from support.server import serve

pytestmark = pytest.mark.own_cluster

# A page of Jupyter's runs this, through a kernel's WebSocket.
IN_JUPYTER = """
const {baseUrl, token} = JSON.parse(document.getElementById("jupyter-config-data").textContent);
const headers = {Authorization: `token ${token}`};
const large = JSON.stringify({type: "file", format: "text", content: "x".repeat(3e6)});
const saved = await fetch(`${baseUrl}api/contents/large.txt`, {method: "PUT", headers, body: large});
const {id} = await (await fetch(`${baseUrl}api/kernels`, {method: "POST", headers})).json();
const socket = new WebSocket(`ws://${location.host}${baseUrl}api/kernels/${id}/channels?token=${token}`);
const header = {msg_id: "1", msg_type: "execute_request", session: "s", username: "", version: "5.3"};
const content = {code: arguments[0], silent: false};
const request = {header, parent_header: {}, metadata: {}, content, channel: "shell"};
socket.onopen = () => socket.send(JSON.stringify(request));
return new Promise((answer) => socket.onmessage = ({data}) => {
  const {msg_type, content} = JSON.parse(data);
  if (!["stream", "error"].includes(msg_type)) return;
  answer([saved.ok, content.text?.trim() ?? content, localStorage.getItem("token")]);
});
"""


def create(page, name):
    page.fill("#notebook [name=image]", IMAGE)
    page.press("create-notebook")
    page.until(lambda: not page["notebook"].is_displayed() and page["name"].text == name)


def await_running(page):
    """A normal start shows nothing that looks like a failure."""

    def runs():
        assert "probe" not in page["job"].text.partition("Where start-up")[0]
        return page["open"].is_displayed()

    page.until(runs)


def run_in_jupyter(page, code):
    own = page.driver.current_window_handle
    page.press("open")
    (opened,) = page.until(lambda: set(page.driver.window_handles) - {own})
    page.driver.switch_to.window(opened)
    page.until(lambda: "JupyterLab" in page.driver.title)
    assert page.js("return window.opener") is None
    is_saved, printed, servers_token = page.js(IN_JUPYTER, code)
    assert is_saved and servers_token is None
    page.driver.close()
    page.driver.switch_to.window(own)
    return printed


@pytest.mark.disruptive
def test_a_notebook_without_an_ingress_keeps_its_files(kube):
    with (
        serve(kube, f"--python={PYTHON}", "--route=none") as api,
        volume_for(kube.namespace, "demo-workspace"),
        browser(kube, api) as page,
    ):
        page.press("new-notebook")
        page.keys("demo")
        page.review("new-notebook")
        create(page, "demo")
        await_running(page)
        assert "owned by owner" in page["facts"].text
        page.review("notebook")
        assert run_in_jupyter(page, "print(open('saved', 'w').write('kept'))") == "4"

        # Its host name is its own, and leads nowhere else.
        door = urllib.parse.urlsplit(page["open"].get_attribute("href"))
        api.as_user("")("GET", door.path + "api/kernels", status=403, Host=door.netloc)
        api("GET", "/v1/jobs", status=404, Host=door.netloc)
        api("GET", door.path + "api", status=404, Host="0" * 32 + door.netloc[32:])
        api("GET", "/v1/me", status=403, Origin=f"http://{door.netloc}")

        page.press("toggle")
        page.confirm("The files in /home/jovyan stay. All others are erased")
        page.shows("phase", "Stopped")
        assert page.focus == page["toggle"] and "ready" not in page["facts"].text + page["notebooks"].text
        page.press("toggle")
        await_running(page)

        page.press("delete")
        page.confirm("stay as a kept workspace")
        page.shows("workspaces", "demo")
        page.review("lists")
        assert api.as_user("peer")("GET", "/v1/workspaces") == []
        api.as_user("peer")("DELETE", f"/v1/workspaces/{kube.namespace.name}/demo", status=404)
        page.press("#workspaces [aria-label='Use demo']")
        create(page, "demo")
        await_running(page)
        api("DELETE", f"/v1/workspaces/{kube.namespace.name}/demo", status=409)
        assert run_in_jupyter(page, "print(open('saved').read())") == "kept"

        page.press("delete")
        page.confirm("Erase the files in /home/jovyan too")
        page.shows("workspaces", "demo")
        page.press("#workspaces [aria-label='Remove demo']")
        page.confirm("erased for good")
        page.until(lambda: not page["kept-workspaces"].is_displayed())
        kube.namespace.await_removal("persistentvolumeclaims", "--all")


def test_a_notebook_behind_traefik_and_no_token_on_anothers_page(kube):
    with (
        traefik("kubernetesingress") as address,
        serve(kube, f"--python={PYTHON}", "--route=ingress", "--storage=none", f"--notebook-url={address}") as api,
        browser(kube, api) as page,
    ):
        other = {"meta": {"name": "other"}, "environment": {"image": "absent:1"}}
        api("POST", "/v1/jobs", other)
        page.press("new-notebook")
        page.keys("demo")
        create(page, "demo")
        await_running(page)
        page.press("show-token")
        page.shows("notebook-token", "Its token is")
        token = page["#notebook-token code"].text
        shown = page["#notebook-links a"].text
        assert page["open"].get_attribute("href") == f"{shown}?token={token}" and address in shown
        assert kube.spawn([PYTHON, "-c", RUN_CODE, shown, token, "print(6 * 7)"]).exits(0).out == "42\n"

        # The answer comes when the other notebook is on show.
        page.js("""const real = fetch; window.late = Promise.withResolvers();
            window.fetch = async (path, options) => {
              if (path.endsWith("/token")) await late.promise;
              return real(path, options);
            }""")
        page["show-token"].send_keys(Keys.ENTER)
        page.visit("other")
        page.js("late.resolve()")
        page.until(lambda: not page["show-token"].get_attribute("aria-disabled"))
        assert token not in page.driver.page_source
        page.press("toggle")
        page.shows("confirm", "all its files are erased")
        for name in ("demo", "other"):
            api("DELETE", f"/v1/jobs/{kube.namespace.name}/{name}")
