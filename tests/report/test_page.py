import base64
from html.parser import HTMLParser

import pytest
from msgspec.structs import replace

import tenuto as t
from tenuto.core.model import ToolDefinition
from tenuto.report.html.page import to_html
from tenuto.report.html.timeline import spans_of
from tenuto.report.steps import agent_log
from tenuto.testing import call, reply
from tests.report.recording import events_of, record, store, until
from tests.support.browser import CHROMIUM, Browser
from tests.support.cli import tenuto

DOT = base64.b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")
OUR_TAGS = {
    *("html", "head", "meta", "link", "title", "style", "body", "main", "script", "header", "section", "div"),
    *("span", "h1", "h2", "h3", "p", "b", "small", "code", "ul", "li", "figure", "figcaption", "svg", "g"),
    *("rect", "line", "text", "polygon", "polyline", "circle", "input", "label", "button", "details"),
    *("summary", "dl", "dt", "dd", "pre", "ins", "del", "img"),
}


def marked(field):
    closing = "\"'></title></pre></script></svg>"
    return f"{field}:{closing}<script>window.ran=1</script><i onclick=x>[a](b) ![c](d)&amp;"


def full_of_markup():
    """A conversation with markup in every text field that the page shows, and the names of those fields."""
    fields = []

    def text(field):
        fields.append(field)
        return marked(field)

    usage, budget, odd = t.Usage(100, 50, 0, 10), t.Budget(), t.Image(b"x", text("media"))
    made = t.ToolCall("c1", text("tool"), {text("key"): text("value")})
    file = t.Artifact(b"<svg/>", "image/svg+xml", text("artifact"))
    message = t.AssistantMessage(text("reply"), (made,), text("reasoning"), (file,))
    request = t.RequestStarted("step", 1, marked("model"), 1, 1, 100, 10, 1_000, text("notice"))
    events = [
        t.RunStarted(
            "c", "r", t.UserMessage(text("prompt"), (odd, t.Image(DOT, "image/gif"))), text("model"), budget
        ),
        t.SetupChanged(text("system"), (ToolDefinition(text("declared"), "", {}),)),
        request,
        t.RequestFailed(text("fault"), kept_text=text("kept")),
        t.RetryScheduled(1, 1, text("retry")),
        t.ModelSwitched(text("fallback"), text("outage")),
        request,
        t.ReplyReceived(message, usage, cost_usd=0.01),
        t.ApprovalRequested("c1", marked("tool"), text("reason")),
        t.ApprovalAnswered(text("call"), True),
        t.ToolStarted("c1", made.name, made.arguments, False),
        t.RunStarted("c", "c1", t.UserMessage(text("task")), "m", budget, agent="c1"),
        t.ReplyReceived(t.AssistantMessage(text("child")), usage, agent="c1"),
        t.ToolFinished("c1", made.name, "declined", text("result"), diff=f"+{text('diff')}\n-old\n same\n"),
        t.FilesChanged((text("path"),)),
        t.TodosUpdated((t.Todo(text("todo")),)),
        t.SteeringDelivered(text("steering")),
        t.NoticeAdded("check", text("check")),
        t.GuardNudged(text("guard"), text("nudge")),
        t.ContextRewritten("summary", 9, 1, note=text("summary")),
        t.WarningRaised(text("warning")),
        t.GuardStopped("stall", "stalled", text("stop")),
        t.RunFinished("failed", text("answer"), 1, usage, 0.01, 9, text("error")),
    ]
    return to_html(text("conversation"), [replace(e, seq=n, time=n) for n, e in enumerate(events, 1)]), fields


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def having(self, classes):
        return [attributes for _, attributes in self.tags if attributes.get("class") == classes]


def test_markup_in_any_field_stays_text():
    html, fields = full_of_markup()
    page = Page(html)
    assert [field for field in fields if marked(field) not in page.text] == []
    assert {tag for tag, _ in page.tags} <= OUR_TAGS
    assert sum(tag == "script" for tag, _ in page.tags) == 1
    assert not [name for _, attributes in page.tags for name in attributes if name.startswith("on")]
    places = [value for _, found in page.tags for name, value in found.items() if name in ("src", "href")]
    assert [place.partition(",")[0] for place in places] == ["data:", "data:image/gif;base64"]


def stall(conversation="stuck"):
    def turn(request):
        usage = t.Usage(1_000 * len(request.messages), 500 * len(request.messages), output_tokens=10)
        if request.text_only:
            return reply("I found **a needle**.\n\n| a |\n|--:|\n| 1 |", usage=usage)
        return reply(
            "", call("look", at="hay" if len(request.messages) > 1 else "nothing", seconds=3), usage=usage
        )

    return record(conversation, turn, latency=1)


def test_the_page_has_the_stop_reason_three_charts_with_the_guards_marks_and_a_bar_for_each_call():
    result = stall()
    page = Page(to_html("stuck", events_of("stuck")))
    assert "stalled" in page.text
    assert f"${result.cost_usd:.2f} in all" in page.text
    context, spend, cache = (
        [float(p.split(",")[1]) for p in c["points"].split()] for c in page.having("curve")
    )
    assert len(context) == 12
    assert context == sorted(set(context), reverse=True)
    assert spend == sorted(set(spend), reverse=True)
    assert cache == [50] * 12
    assert [mark["data-step"] for mark in page.having("mark nudge")] == ["6"] * 3
    assert [mark["data-step"] for mark in page.having("mark stop")] == ["11"] * 3
    assert [len(page.having(f"bar {kind}")) for kind in ("model", "tool", "failed")] == [12, 10, 1]


def test_the_timeline_shows_a_cut_request_and_skips_the_time_after_a_crash():
    record("late", ["Too late.", "Too late."], latency=999, budget=t.Budget(duration=100))
    assert spans_of(agent_log(events_of("late")))[0].seconds == pytest.approx(85, abs=1)
    stall()
    store("cut", [replace(e, time=e.time - 86_400) for e in until(events_of("stuck"), t.RequestStarted, 2)])
    record("cut", ["Done."], prompt=None, latency=1)
    spans = [(span.kind, span.start, span.seconds) for span in spans_of(agent_log(events_of("cut")))]
    assert spans == [("model", 0, 1), ("failed", 1, 3), ("failed", 4, 0), ("model", 4, 1)]


def test_a_page_can_be_made_at_any_moment_of_a_run():
    record(
        "a", [call("spawn_subagent", task="Look."), call("look", at="a"), "Seen.", "Done."], subagents=True
    )
    events = events_of("a")
    for count in range(1, len(events)):
        assert 'id="stop-reason">live<' in to_html("a", events[:count], live=True)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    with Browser() as opened:
        yield opened


@pytest.fixture
def stuck(tmp_path):
    stall()
    page = tmp_path / "report.html"
    page.write_text(tenuto("export", "stuck", "--format", "html").stdout, "utf-8")
    return page


def complaints(browser):
    return browser.seen("Log.entryAdded") + browser.seen("Runtime.exceptionThrown")


@pytest.mark.slow
def test_in_a_browser_markup_is_shown_and_nothing_runs_or_loads(browser, tmp_path):
    html, fields = full_of_markup()
    (page := tmp_path / "report.html").write_text(html, "utf-8")
    browser.open(page)
    browser.run("document.getElementById('unfold').click()")
    browser.type("#search", marked("result"))
    assert browser.run("document.getElementById('found').textContent").startswith("1 of")
    text = browser.run("document.querySelector('main').textContent")
    assert [field for field in fields if marked(field) not in text] == []
    assert browser.run("[window.ran, document.scripts.length, document.images[0].naturalWidth]") == [
        None,
        1,
        1,
    ]
    urls = {sent["request"]["url"] for sent in browser.seen("Network.requestWillBeSent")}
    assert {url for url in urls if not url.startswith("data:")} == {page.as_uri()}
    assert complaints(browser) == []


@pytest.mark.slow
def test_the_policy_would_stop_a_script_that_got_into_the_page(browser, stuck):
    stuck.write_text(
        stuck.read_text("utf-8").replace("<main>", "<script>window.ran=1</script><main>"), "utf-8"
    )
    browser.open(stuck)
    assert browser.run("window.ran") is None
    assert "Content Security Policy" in str(complaints(browser))


@pytest.mark.slow
def test_the_transcript_folds_is_searched_and_opens_at_a_step_that_is_clicked(browser, stuck):
    def steps(selector):
        return browser.run(f"[...document.querySelectorAll('.row[id]{selector}')].map(row => row.id)")

    browser.open(stuck)
    assert (len(steps("")), steps("[open]")) == (12, [])
    browser.type("#search", "there IS nothing.")
    assert steps(":not([hidden])") == steps("[open]") == ["step-1"]
    assert browser.run("[...CSS.highlights.get('found')].map(String)") == ["There is nothing."]
    browser.run("document.querySelector('.mark.stop').dispatchEvent(new Event('click', {bubbles: true}))")
    assert (steps("[hidden]"), steps("[open]")) == ([], ["step-11"])
    browser.run("document.getElementById('trouble').click()")
    assert steps(":not([hidden])") == ["step-1"]
    browser.run("document.getElementById('unfold').click()")
    assert len(steps("[open]")) == 12
    browser.run("document.getElementById('fold').click()")
    assert steps("[open]") == []
    assert browser.run("document.querySelector('#answer strong').textContent") == "a needle"
    assert complaints(browser) == []


@pytest.mark.slow
def test_the_page_follows_the_colour_scheme_and_fits_a_narrow_screen(browser, stuck):
    for scheme in ("light", "dark"):
        browser.open(stuck, scheme=scheme, width=360)
        browser.run("document.getElementById('unfold').click()")
        red = int(browser.run("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"))
        assert (red > 128) == (scheme == "light")
        assert browser.run("document.documentElement.scrollWidth") <= 360
