"""An answer is read to its own end, whatever follows it."""

import asyncio
import ssl

import pytest
import uvloop

from jobferry.transport import http_wire
from tests.harness.front import Front, Message

HEAD = b"HTTP/1.1 422 Refused\r\nContent-Type: application/json\r\n"
WHOLE = HEAD + b"Content-Length: 2\r\n\r\n{}"


def ask(sent, *, limit=100, headers=None, hang_up=True):
    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(sent)
        if not hang_up:
            await reader.read()
        writer.close()

    async def exchange():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
            server = http_wire.Server("127.0.0.1", listener.sockets[0].getsockname()[1], None, "localhost")
            return await http_wire.exchange(server, "GET", "/", {"Host": "x", **(headers or {})}, None, limit)

    return asyncio.run(exchange())


@pytest.mark.parametrize(
    "sent",
    [
        WHOLE + b"Connection: Close\r\n",
        WHOLE + b"Connection: Close\r\n" + HEAD + b"Content-Length: 4\r\n\r\nmore",
        b"HTTP/1.1 100 Continue\r\n\r\n" + WHOLE,
        HEAD + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n",
    ],
    ids=["slurm-24.11", "slurm-26.05", "continued", "chunked"],
)
def test_only_the_first_answer_counts_and_no_close_is_awaited(sent):
    answer = ask(sent, hang_up=False)
    assert (answer.status, answer.phrase, answer.body) == (422, "Refused", b"{}")


def test_an_answer_that_is_cut_off_anywhere_is_none():
    for length in range(len(WHOLE)):
        with pytest.raises(http_wire.NoWholeAnswer):
            ask(WHOLE[:length])


def test_an_answer_past_the_limit_is_not_read_on():
    with pytest.raises(http_wire.TooLong):
        ask(HEAD + b"Content-Length: 999999999\r\n\r\n" + b"x" * 101, hang_up=False)


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_long_answer_is_whole_although_a_tls_server_hangs_up_right_after_it(tmp_path, run):
    body = b"x" * 2**21
    with Front(tmp_path, connect=None) as front:
        front.fault = lambda request, forward: Message(body)
        tls = ssl.create_default_context(cadata=front.ca_bundle)
        server = http_wire.Server("127.0.0.1", front.server_address[1], tls, "127.0.0.1")
        for _ in range(10):
            assert run(http_wire.exchange(server, "GET", "/", {"Host": "x"}, None, len(body))).body == body


def test_a_header_cannot_start_another():
    with pytest.raises(http_wire.NotSent):
        ask(WHOLE, headers={"X-Token": "a\r\nX-Other: b"})
