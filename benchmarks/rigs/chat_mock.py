"""A chat server on loopback whose delays and quirks each request chooses. Usage: chat_mock.py PORT

It speaks HTTP itself, so that it can split and cut a stream wherever it likes.
"""

import asyncio
import json
import sys
import time

ROLE = {"choices": [{"delta": {"role": "assistant", "content": None}}]}
FINISH = {"choices": [{"delta": {}, "finish_reason": "length"}]}
EMPTY = {"choices": [{"delta": {"content": ""}}]}
NO_MAX_TOKENS = (
    "Unsupported parameter: 'max_tokens' is not supported with this model. "
    "Use 'max_completion_tokens' instead."
)
slots, barriers = {}, {}
count = 0


def event(content):
    return f"data: {json.dumps(content, ensure_ascii=False)}\n\n".encode()


def refusal(quirk, body, request_line, key):
    if quirk == "openai" and "ignore_eos" in body:
        return 400, {"error": {"message": "Unknown parameter: 'ignore_eos'."}}
    if quirk == "openai" and "max_tokens" in body:
        return 400, {"error": {"message": NO_MAX_TOKENS}}
    if quirk == "strict" and "ignore_eos" in body:
        return 422, {"detail": "ignore_eos is unknown"}
    return {
        "401": (401, {"error": {"message": f"{key} is no key"}}),
        "429": (429, {"error": "slow down"}),
        "echo": (404, {"detail": [request_line, key.split()[-1:], body.get("extra")]}),
    }.get(quirk)


def length(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


def ending(quirk, body):
    usage = {"prompt_tokens": 10 + len(body["messages"][0]["content"].split())}
    usage["completion_tokens"] = length(body)
    usual = event(FINISH) + event({"choices": [], "usage": usage}) + b"data: [DONE]\n\n"
    return {
        "no-done": event(FINISH | {"usage": usage}),
        "no-usage": event(FINISH) + b"data: [DONE]\n\n",
        "cut": b'data: {"choi',
        "error": event({"error": {"message": "out of memory"}}) + b"data: [DONE]\n\n",
        "garbage": b"data: <html>\n\n",
    }.get(quirk, usual)


async def stream(writer, body, quirk):
    began, each = time.monotonic(), body.get("tokens_each", 1)
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
    writer.write(event(ROLE))
    while quirk == "stall" and not writer.is_closing():
        writer.write(b": keep-alive\n\n")
        await asyncio.sleep(0.05)
    field = "reasoning_content" if quirk == "reasoning" else "content"
    for number in range(0, length(body), each):
        due = began + body.get("first_s", 0) + number * body.get("token_s", 0)
        await asyncio.sleep(due - time.monotonic())
        has_text = number < body.get("tokens_with_text", length(body))
        writer.write(event({"choices": [{"delta": {field: "é" * each}}]} if has_text else EMPTY))
    writer.write(ending(quirk, body))


async def serve(reader, writer):
    global count
    lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
    headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
    body = json.loads(await reader.readexactly(int(headers.get("content-length", 0))) or "{}")
    count += 1
    quirk = body.get("quirk") if count % body.get("every", 1) == 0 else None
    if not body:
        writer.write(
            b'HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{"data": [{"id": "org/mock-0.5b"}]}'
        )
    elif refused := refusal(quirk, body, lines[0], headers.get("authorization", "")):
        status, text = refused[0], json.dumps(refused[1])
        writer.write(f"HTTP/1.1 {status} No\r\nConnection: close\r\n\r\n{text}".encode())
    else:
        if (together := body.get("together")) and length(body) > 2:  # a warm-up comes alone
            await barriers.setdefault(together, asyncio.Barrier(together)).wait()
        size = body.get("slots", 10_000)
        async with slots.setdefault(size, asyncio.Semaphore(size)):
            await stream(writer, body, quirk)
    writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]), backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
