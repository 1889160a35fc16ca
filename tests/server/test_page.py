"""The web page in Chromium. With MUSTER_TEST_SCREENSHOTS set to a folder, pictures of it are left there."""

import contextlib
import os

import pytest
import yaml
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from support.jobs import on_each_rank
from support.muster import PATIENCE, role, sh
from support.server import serve

HTML = "<img src=x onerror=\"document.title='broken'\"><b>bold</b>"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def __getitem__(self, name):
        return self.driver.find_element(By.ID, name)

    def until(self, holds, what=""):
        return WebDriverWait(self.driver, PATIENCE, 0.1).until(lambda _: holds(), what)

    def shows(self, name, text):
        self.until(lambda: text in self[name].text, f"no {text!r} in #{name}")

    def count(self, selector):
        return len(self.driver.find_elements(By.CSS_SELECTOR, selector))

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def tab_to(self, text):
        for _ in range(40):
            webdriver.ActionChains(self.driver).send_keys(Keys.TAB).perform()
            if self.driver.execute_script("return document.activeElement.textContent").startswith(text):
                return
        raise AssertionError(f"the keyboard does not reach {text}")

    def submit(self, document):
        self["open-submit"].send_keys(Keys.ENTER)
        self.driver.execute_script("arguments[0].value = arguments[1]", self["document"], yaml.safe_dump(document))
        self["send"].send_keys(Keys.ENTER)

    def picture(self, name):
        if folder := os.environ.get("MUSTER_TEST_SCREENSHOTS"):
            self.driver.save_screenshot(f"{folder}/{name}.png")


@contextlib.contextmanager
def browser(url):
    options = webdriver.ChromeOptions()
    for flag in ("headless=new", "no-sandbox", "window-size=1280,940", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options=options, service=Service("/usr/bin/chromedriver")) as driver:
        driver.get(url)
        yield Page(driver)
        fetched = driver.execute_script("return performance.getEntriesByType('resource').map((each) => each.name)")
        assert fetched and all(name.startswith(url.split("#")[0]) for name in fetched)
        assert [entry for entry in driver.get_log("browser") if entry["source"] != "network"] == []


@pytest.mark.own_cluster
def test_submit_watch_read_a_failure_and_delete(kube):
    steps = 'for step in 1 2 3 4 5 6; do echo "rank $RANK, step $step of 6"; done; exec sleep 300'
    with serve(kube) as api, browser(api.url + "/") as page:
        page.until(page["token"].is_displayed)
        page.press("wrong", Keys.ENTER)
        page.shows("sign-in-problem", "no valid token")
        page["token"].clear()
        page["token"].send_keys(api.token, Keys.ENTER)
        page.shows("user", "owner")

        page.submit({"name": "failing", "roles": {"w": role(sh('echo "$1"; exit 3', HTML))}})
        page.shows("reason", "w-0 exited with status 3")
        page.shows("reason", HTML)
        page.shows("log", HTML)
        assert page.count("main img, #reason b") == 0 and page.driver.title == "muster"
        page.picture("failed")

        page.submit(on_each_rank(sh(steps), name="train"))
        page.shows("log-count", "18 lines")
        page.shows("phase", "Running")
        page.shows("log", "rank 2, step 6 of 6")
        page.until(lambda: page.count("#timeline .lane") == 4)
        light = page.driver.find_element(By.TAG_NAME, "body").value_of_css_property("background-color")
        page.picture("light")
        page["theme"].send_keys(Keys.ENTER)
        assert page.driver.find_element(By.TAG_NAME, "body").value_of_css_property("background-color") != light
        page.picture("dark")

        for name in ("train", "failing"):
            page.tab_to(name)
            webdriver.ActionChains(page.driver).send_keys(Keys.ENTER).perform()
            page.shows("name", name)
            page.tab_to("Delete…")
            page.press(Keys.ENTER)
            page.press(Keys.TAB)
            page.press(Keys.ENTER)
            page.until(lambda name=name: name not in page["jobs"].text and not page["job"].is_displayed())
        assert api("GET", "/v1/jobs") == []


def test_the_log_viewer_holds_100000_lines(local):
    session = local.up("--mute=w", roles={"w": role(sh("seq -f 'line %g.' 50000; exec sleep 300"), replicas=2)}).ready()
    with serve(local) as api, browser(f"{api.url}/#token={api.token}") as page:
        page.shows("jobs", "demo")
        assert api.token not in page.driver.current_url
        page.driver.get(api.url + "/#-/demo?type=session")
        page.shows("log-count", "100,000 lines")
        page.shows("log", "line 50000.")
        assert page.count("#log-rows > div") < 100
        page["log"].send_keys(Keys.HOME)
        page.shows("log", "line 1.")
        assert not page["log-follow"].is_selected()
        page["log-search"].send_keys("LINE 4321.")
        page.shows("log-count", "2 of 100,000")
        Select(page["log-source"]).select_by_visible_text("w-1")
        page.until(lambda: page["log"].text == "[w-1] line 4321.")
    session.stop()
