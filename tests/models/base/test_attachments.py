"""PDFs, text files, and images that a provider refuses."""

import base64
import io
import json

import PIL.Image
import pytest

from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, File, Image, ToolCall, ToolResult, UserMessage
from tests.models.asking import ask, ask_until_accepted, model_for, refusal
from tests.support.documents import pdf
from tests.support.stand_ins import StandIn

PDF = pdf("The invoice is for 42 euros.")


def picture(width, shade=0, kind="PNG"):
    PIL.Image.new("L", (width, 4), shade).save(data := io.BytesIO(), kind)
    return Image(data.getvalue(), f"image/{kind.lower()}")


def step(number, *images):
    call = ToolCall(f"c{number}", "add", {})
    return [AssistantMessage("", (call,)), ToolResult("Seen.", call.id, "add", images=images)]


def is_in(body, attachment):
    return base64.b64encode(attachment.data).decode() in json.dumps(body)


@pytest.mark.parametrize(
    ("api", "answer"),
    [
        ("anthropic", refusal("At least one of the image dimensions exceed max allowed size: 2000 pixels")),
        ("anthropic", refusal("Could not process image")),
        ("responses", {"status": 200, "body": {"status": "failed", "error": {"code": "invalid_image"}}}),
    ],
)
def test_only_the_refused_image_is_left_out(api, answer):
    old, good, bad, wide, later = picture(10), picture(11), picture(2001), picture(1999), picture(12)
    if "pixels" not in str(answer):
        bad = picture(9)  # Nothing gives it away, so the others are tried first.
    history = [UserMessage("Look."), *step(1, old), *step(2, good, bad, wide)]
    with StandIn(api, lambda body: answer if is_in(body, bad) else "Ok.") as server:
        model, memo = model_for(server), {}
        assert "left out" in ask_until_accepted(model, history, memo=memo).warnings[0]
        ask(model, [*history, *step(3, later)], memo=memo)
    sent = server.requests[-1]
    assert [is_in(sent, one) for one in (old, good, bad, wide, later)] == [True, True, False, True, True]
    assert json.dumps(sent).count("An image is left out") == 1


def test_a_refused_image_in_the_prompt_costs_the_results_none_of_theirs():
    mine, found = picture(5), picture(6)
    script = lambda body: refusal("Could not process image") if is_in(body, mine) else "Ok."  # noqa: E731
    with StandIn("anthropic", script) as server:
        model = model_for(server)
        with pytest.raises(ModelError, match="Could not process"):
            ask_until_accepted(model, [UserMessage("Look.", (mine,)), *step(1, found)])
        ask(model, [UserMessage("Look."), *step(1, found)])
    assert is_in(server.requests[-1], found)


def test_gemini_is_told_of_a_gif_and_gets_the_other_images():
    with StandIn("gemini", ["Ok."]) as server:
        ask(model_for(server), [UserMessage("Look."), *step(1, picture(5, kind="GIF"), picture(6))])
    assert is_in(server.history(), picture(6)) and "Convert it to PNG" in str(server.history())


@pytest.mark.parametrize(
    ("api", "form"),
    [
        ("anthropic", "'document'"),
        ("responses", "'input_file'"),
        ("chat", "'file'"),
        ("gemini", "'application/pdf'"),
    ],
)
def test_a_pdf_goes_as_a_document_and_a_text_file_as_text(api, form):
    files = (File(PDF, "application/pdf", "bill.pdf"), File("naïve".encode(), "text/plain", "a.txt"))
    with StandIn(api, ["Ok."]) as server:
        ask(model_for(server), [UserMessage("Read.", files=files), *step(1, Image(PDF, "application/pdf"))])
    sent = str(server.history())
    assert sent.count(base64.b64encode(PDF).decode()) == 2 and sent.count(form) >= 2
    assert '<file name="a.txt">\\nnaïve' in sent and "image" not in sent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("ollama", ""),
        ("chat", "Content blocks are expected to be either text or image_url type."),
        ("chat", "unknown variant `file`, expected `text`"),
        ("chat", "messages[1].content must be a string"),
        ("anthropic", "A maximum of 100 PDF pages may be provided."),
        ("anthropic", "prompt is too long: 300000 tokens > 200000 maximum"),
    ],
)
def test_a_pdf_goes_as_its_text_where_documents_are_missing_or_refused(api, message):
    file = File(PDF, "application/pdf", "bill.pdf")
    with StandIn(api, lambda body: refusal(message) if is_in(body, file) else "Ok.") as server:
        reply = ask_until_accepted(model_for(server), [UserMessage("Read.", files=(file,))])
    assert "42 euros" in str(server.history()) and "as their text" in reply.warnings[0]


@pytest.mark.slow
def test_a_broken_pdf_whose_text_is_needed_is_named():
    with StandIn("ollama", ["Ok."]) as server, pytest.raises(ModelError, match=r"text of bad\.pdf"):
        ask(
            model_for(server),
            [UserMessage("Read.", files=(File(b"%PDF-1.7", "application/pdf", "bad.pdf"),))],
        )
