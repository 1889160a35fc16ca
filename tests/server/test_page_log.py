"""The page's log viewer, on sessions of this machine."""

from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys

from support.muster import python, role, sh
from support.page import HTML, browser
from support.server import serve

# It has 47 lines, of which the last is coloured as by Python 3.13, and longer than an outcome keeps.
FAILING = r"""
import sys
print("\n".join(f"step {n}" for n in range(300)), file=sys.stderr)
frames = "".join(f'  File "train.py", line {n}, in f{n}\n    f{n + 1}()\n' for n in range(22))
last = "\033[1;35mValueError\033[0m: \033[35m" + "shape " * 150 + sys.argv[1] + "\033[0m"
sys.exit(f"Traceback (most recent call last):\n{frames}    ^^^^\n{last}")
"""
SELECT = """
const rows = [...document.querySelectorAll("#log > div > div")];
const [first, last] = [...arguments].map((text) => rows.find((row) => row.textContent.includes(text)));
getSelection().setBaseAndExtent(first.children[1], 0, last, last.childNodes.length);
"""
IN_VIEW = """
const box = document.getElementById("log").getBoundingClientRect();
const isInView = (row) => row.getBoundingClientRect().bottom > box.top && row.getBoundingClientRect().top < box.bottom;
return [...document.querySelectorAll("#log > div > div")].filter(isInView).map((row) => row.textContent);
"""


def in_view(page, line):
    page.until(lambda: line in page.js(IN_VIEW), f"{line} is not in view")


def test_a_failure_is_shown_whole_and_can_be_copied(local):
    (local.folder / "train.py").write_text(FAILING)
    local("run", "train.py", "--name=demo", "--", HTML).exits(1)
    with serve(local) as api, browser(local, api) as page:
        page.visit("demo")
        page.shows("failure", "in f0")
        lines = page["failure"].text.split("\n")
        assert len(lines) == 47 and lines[-1] == "ValueError: " + "shape " * 150 + HTML
        assert "master-0 exited with status 1: ValueError: shape" in page["reason"].text
        assert "[35m" not in page["job"].text
        page.review("failed")
        page.press("copy-failure")
        assert page.clipboard().splitlines() == [page["reason"].text, *lines]
        page.press("reveal-failure")
        in_view(page, "[master-0] Traceback (most recent call last):")


def test_a_selection_outlasts_new_lines_and_is_copied_whole(local):
    more = f"until [ -e {local.folder}/more ]; do sleep 0.1; done; seq -f 'more %g' 2000; exec sleep 300"
    session = local.up("--mute=w", roles={"w": role(sh(f"seq -f 'line %g.' 1000; {more}"))}).ready()
    with serve(local) as api, browser(local, api) as page:
        page.visit("demo")
        in_view(page, "[w-0] line 1000.")
        last = page["#log > :last-child > :last-child span"]
        ActionChains(page.driver).click_and_hold(last).move_by_offset(0, -60).release().perform()
        page.until(lambda: not page["log-follow"].is_selected())
        assert "line 999." in page.js("return String(getSelection())")
        page.js(SELECT, "line 880.", "line 926.")
        (local.folder / "more").touch()
        page.shows("log-count", "3,000 lines")
        page.control("c")
        assert page.clipboard().splitlines() == [f"line {n}." for n in range(880, 927)]

        # The rows between these two ends are not drawn.
        page.js(SELECT, "line 990.", "more 2000")
        page.control("c")
        assert page.clipboard().splitlines()[10:] == ["line 1000.", *(f"more {n}" for n in range(1, 2001))]
        page["log"].send_keys(Keys.HOME)
        page.control("a")
        page.control("c")
        assert len(page.clipboard().splitlines()) == 3000
        page["log"].send_keys(Keys.PAGE_DOWN)
        page.until(lambda: page["log"].get_property("scrollTop") > 0)
        page["log"].send_keys(Keys.SHIFT, Keys.TAB)
        assert page.focus == page["log-download"]
    session.stop()


def test_100000_lines_are_searched_filtered_and_saved(local):
    session = local.up("--mute=w", roles={"w": role(sh("seq -f 'line %g.' 50000; exec sleep 300"), replicas=2)}).ready()
    with serve(local) as api, browser(local, api) as page:
        assert api.token not in page.driver.current_url
        page.visit("demo")
        page.tab("log")
        page.shows("log-count", "100,000 lines")
        assert page.count("#log > div > div") < 1000
        page["log"].send_keys(Keys.HOME)
        page.until(lambda: "".join(page.js(IN_VIEW)[:1]).endswith("] line 1."))
        assert not page["log-follow"].is_selected()
        assert len(page.download("log-download", "demo.log").read_text().splitlines()) == 100000

        page.choose("log-source", "w-1")
        page.paste("log-search", "4321.")
        page.shows("log-matches", "1 of 5 matches")
        in_view(page, "[w-1] line 4322.")
        page["log-search"].send_keys(Keys.ENTER)
        in_view(page, "[w-1] line 14320.")
        assert page["#log .current mark"].text == "4321."
        page.press("log-previous")
        page.press("log-previous")
        page.shows("log-matches", "5 of 5")
        in_view(page, "[w-1] line 44321.")
        page.review("search")
        saved = page.download("log-download", "demo-w-1.log").read_text()
        assert saved.splitlines() == [f"[w-1] line {n}." for n in range(1, 50001)]

        # Neither another of the page's tabs, nor one of the browser's, loses anything.
        page.tab("timeline")
        page.shows("moments", "submitted")
        own = page.driver.current_window_handle
        page.driver.switch_to.new_window("tab")
        page.driver.close()
        page.driver.switch_to.window(own)
        page.tab("log")
        in_view(page, "[w-1] line 44321.")
        assert page["log-count"].text == "50,000 of 100,000 lines"
        assert page.driver.current_url.endswith("demo?type=session&tab=log&source=w-1&q=4321.")
        page.driver.refresh()
        page.shows("log-matches", "1 of 5 matches")
        assert page["log-source"].get_attribute("value") == "w-1"
    session.stop()


def test_colours_bars_long_lines_and_links(local):
    program = r"""
import sys, time
print("\033[1;31mred\033[0m plain \033[38;5;226myellow\033[0m\033[K")
print("\033]8;;https://example.org\033\\a link\033]8;;\033\\ \033]0;a title\007" + sys.argv[1])
print("x" * 60000 + "end", flush=True)
for n in range(101):
    print(f"\r{n}% done", end="", flush=True)
    time.sleep(0.005)
print("\nwindows\r\nlines\r", flush=True)
time.sleep(300)
"""
    session = local.up("--mute=w", roles={"w": role(python(program, HTML))}).ready()
    with serve(local) as api, browser(local, api) as page:
        page.visit("demo")
        page.tab("log")
        page.shows("log", "] lines")
        page.press("#log button")
        rows = [row.removeprefix("[w-0] ") for row in page["log"].text.split("\n")]
        assert rows == ["red plain yellow", f"a link {HTML}", "x" * 60000 + "end", "100% done", "windows", "lines"]
        colours = [each.value_of_css_property("color") for each in page["#log div div"].find_elements("xpath", "*")]
        assert len(set(colours[1:])) == 3
        assert page.js("return arguments[0].scrollWidth <= arguments[0].clientWidth", page["log"])
        page["log"].send_keys(Keys.HOME)
        page.review("colours")
    session.stop()


def test_the_page_outlasts_its_server_and_has_each_line_once(local):
    wait = f"until [ -e {local.folder}/more ]; do sleep 0.1; done"
    session = local.up("--mute=w", roles={"w": role(sh(f"seq 5; {wait}; seq 6 9; exec sleep 300"))}).ready()
    with serve(local) as first, browser(local, first) as page:
        page.visit("demo")
        page.shows("log-count", "5 lines")
        first.server.stop()
        page.shows("connection", "may be out of date")
        page.press("log-download")
        page.shows("problems", "the server cannot be reached")
        (local.folder / "more").touch()
        with serve(local, port=first.port):
            page.shows("log", "] 9")
            assert page["log"].text.split("\n") == [f"[w-0] {n}" for n in range(1, 10)]
            page.until(lambda: not page["connection"].text)
            # An error stays until it has been read.
            page.press("#problems button")
            assert page["problems"].text == ""
    session.stop()
