"""Only the final text of a stream that ends normally is a verdict."""

import itertools
import json
import shutil
import socket
import ssl
import subprocess

import pytest

from tests.support.review_bench import run_review
from tests.support.reviewer import Answer, ScriptedReviewer, allow, deny, sse

ALLOW = allow().text
DONE = b"data: [DONE]\n\n"


def chunk(finish=None, index=0, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def chat(*chunks):
    return "chat", [*sse(*chunks), DONE]


def block(kind, **fields):
    return {"type": "content_block_start", "content_block": {"type": kind, **fields}}


def messages(*events, stop="end_turn"):
    ending = [{"type": "message_delta", "delta": {"stop_reason": stop}}, {"type": "message_stop"}]
    return "messages", sse(*events, *ending)


def outcome(model, protocol, answer, **fields):
    model.script(answer)
    verdict, _ = run_review(model.config(protocol, **fields))
    return verdict.error_code or verdict.decision


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (allow(reasoning="It could be bad. DENY"), "allow"),
        (Answer(f"<think>hm</think>\n{ALLOW}"), "allow"),
        (deny(reasoning=ALLOW), "ask"),
        (Answer(reasoning=ALLOW), "DCAR_REVIEW_INVALID"),
        (allow(break_off=True), "DCAR_REVIEW_STREAM"),
        (allow(headers={"Content-Type": "text/html"}), "DCAR_REVIEW_STREAM"),
        (allow(headers={"Content-Encoding": "gzip"}), "DCAR_REVIEW_STREAM"),
        *(
            (allow(stop=stop), "DCAR_REVIEW_STREAM")
            for stop in (None, "tool_calls", "stop_sequence", "pause_turn", "refusal", "aborted", 1)
        ),
        (allow(stop="model_context_window_exceeded"), "DCAR_REVIEW_STREAM"),
    ],
)
def test_both_protocols(model, protocol, answer, expected):
    assert outcome(model, protocol, answer) == expected
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "stream",
    [
        chat(chunk(reasoning="hm", content=None), chunk("stop", content=ALLOW)),
        chat({"choices": []}, chunk(content=ALLOW, tool_calls=[]), chunk("stop"), chunk("stop")),
        chat(chunk(content="<think>a", reasoning="a"), chunk("stop", content=f"</think>{ALLOW}")),
        messages({"type": "ping"}, {"type": "from_the_future"}, block("text", text=ALLOW)),
        messages(block("redacted_thinking"), *(block("text", text=char) for char in ALLOW)),
    ],
)
def test_harmless_variations_are_accepted(model, stream):
    assert outcome(model, stream[0], Answer(raw=stream[1])) == "allow"


@pytest.mark.parametrize(
    ("stream", "code"),
    [
        (("chat", sse(chunk("stop", content=ALLOW))), "STREAM"),
        (("messages", messages(block("text", text=ALLOW))[1][:-1]), "STREAM"),
        (("chat", [b"data: {\n\n", *chat(chunk("stop", content=ALLOW))[1]]), "STREAM"),
        (("chat", [b"data: []\n\n", DONE]), "STREAM"),
        (chat(chunk("stop", content=ALLOW), {"error": {"type": "server_error"}}), "STREAM"),
        (chat(chunk("length", content=ALLOW), chunk("stop")), "STREAM"),
        (chat(chunk("stop"), chunk(content=ALLOW)), "STREAM"),
        (chat(chunk("stop", content={"risk": "low"})), "STREAM"),
        (chat(chunk("stop", index=1, content=ALLOW)), "STREAM"),
        (chat(chunk("stop", content=ALLOW, refusal="No.")), "STREAM"),
        (chat(chunk("stop", content=ALLOW, tool_calls=[{"id": "1"}])), "INVALID"),
        (chat(chunk(content=ALLOW), chunk("stop", reasoning_content="Wait, no.")), "INVALID"),
        (messages(block("text", text=ALLOW), {"type": "error", "error": {}}), "STREAM"),
        (messages(block("text", text=ALLOW), block("tool_use")), "INVALID"),
        (messages(block("text", text=ALLOW), block("thinking", thinking="Wait.")), "INVALID"),
        (messages(block("text", text=ALLOW), block("text", text=ALLOW)), "INVALID"),
    ],
)
def test_an_allow_in_a_faulty_stream_does_not_count(model, stream, code):
    assert outcome(model, stream[0], Answer(raw=stream[1])) == f"DCAR_REVIEW_{code}"


def test_a_stream_may_be_split_anywhere_with_crlf_and_comments(model):
    event = json.dumps(chunk("stop", content=deny("危险\u2028操作").text), ensure_ascii=False)
    data = f"\r\n: keep-alive\r\n\r\ndata:{event}\r\n\r\ndata: [DONE]\r\n\r\n".encode()
    model.script(Answer(raw=[bytes([byte]) for byte in data]))
    assert run_review(model.config())[0].reason == "危险\u2028操作"


def test_cached_input_counts_as_input(model):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": "many"}
    start = {"type": "message_start", "message": {"usage": usage}}
    model.script(Answer(raw=messages(start, block("text", text=ALLOW))[1]))
    _, progress = run_review(model.config("messages"))
    assert (progress.input_tokens, progress.output_tokens) == (95, 0)


@pytest.mark.parametrize(
    "piece",
    [b"x" * 2**16, sse(chunk(content="x" * 2**16))[0], sse(chunk(reasoning="x" * 2**16))[0]],
    ids=["one line", "text", "reasoning"],
)
def test_an_endless_reply_is_cut_off(model, piece):
    model.script(Answer(raw=itertools.repeat(piece)))
    assert "too large" in run_review(model.config())[0].reason


def test_an_endless_error_is_cut_off(model):
    model.script(Answer(status=500, raw=itertools.repeat(b"x" * 2**16)))
    assert "HTTP 500" in run_review(model.config())[0].reason


def test_a_server_that_is_down(model):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        model.url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        verdict, progress = run_review(model.config(retries=1, retryDelayMs=0))
    assert (verdict.error_code, progress.review_attempts) == ("DCAR_REVIEW_ERROR", 2)
    assert "无法连接模型服务 scripted" in verdict.display_reason


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_an_untrusted_certificate_is_refused(tmp_path):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=127.0.0.1 -keyout key -out cert"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with ScriptedReviewer(tls) as model:
        verdict, _ = run_review(model.config())
    assert "TLS error" in verdict.reason
    assert not model.requests
