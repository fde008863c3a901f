"""A local server that speaks OpenAI's, Anthropic's and Gemini's protocols, following a script."""

import base64
import json
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def openai_reply(kind, text):
    message = {"role": "assistant", "content": text, "refusal": "I can't." if kind == "refusal" else None}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    choice = {"index": 0, "message": message, "finish_reason": "length" if kind == "truncated" else "stop"}
    return {
        "model": "served-1",
        "choices": [choice],
        "usage": usage | {"completion_tokens_details": {"reasoning_tokens": 60}},
    }


def anthropic_reply(kind, text):
    content = (
        [{"type": "thinking", "thinking": "Hmm, D?", "signature": ""}, {"type": "text", "text": text}]
        if text
        else []
    )
    usage = {"input_tokens": 1000, "output_tokens": 100, "output_tokens_details": {"thinking_tokens": 60}}
    reason = {"refusal": "refusal", "truncated": "max_tokens"}.get(kind, "end_turn")
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "served-1",
        "content": content,
        "stop_reason": reason,
        "usage": usage,
    }


def gemini_reply(kind, text):
    reply = {
        "modelVersion": "served-1",
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 40, "thoughtsTokenCount": 60},
    }
    if kind == "refusal":
        return reply | {"promptFeedback": {"blockReason": "SAFETY"}}
    content = {"parts": [{"text": "Hmm, D?", "thought": True}, {"text": text}]} if text else {}
    return reply | {
        "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if kind == "truncated" else "STOP"}]
    }


def anthropic_stream(reply):
    events = [
        {"type": "message_start", "message": reply | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": reply["content"][-1]},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def sent_image(body):
    """The bytes of the image in any provider's request."""
    (data,) = re.findall(r'(?:base64,|"data": ")([\w+/=-]+)', json.dumps(body))
    return base64.urlsafe_b64decode(data)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            kind = server.script.pop(0) if server.script else server.then
            kind = kind(body) if callable(kind) else kind
            request = {
                "body": body,
                "path": self.path,
                "headers": str(self.headers),
                "time": time.monotonic(),
            }
            server.requests.append(request)
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        time.sleep(1.5 if kind == "slow" else server.delay)
        with server.lock:
            server.active -= 1
        if isinstance(kind, tuple):
            kind, reply = kind
        elif isinstance(kind, int):  # real providers do echo a wrong key
            keys = [value for name, value in self.headers.items() if "key" in value]
            reply = {"error": {"code": kind, "message": f"Trouble with {keys}"}}
        else:
            write = (
                openai_reply
                if "chat" in self.path
                else anthropic_reply
                if "messages" in self.path
                else gemini_reply
            )
            reply = write(kind, None if kind in ("refusal", "empty") else server.text(body))
        with suppress(OSError):
            self.send_response(kind if isinstance(kind, int) else 200)
            self.send_header(
                "Content-Type", "text/event-stream" if body.get("stream") else "application/json"
            )
            if "retryDelay" not in str(reply):
                self.send_header("Retry-After", "1.2" if kind == 429 and "Trouble" in str(reply) else "0")
            self.end_headers()
            self.wfile.write((anthropic_stream(reply) if body.get("stream") else json.dumps(reply)).encode())


class Provider(ThreadingHTTPServer):
    """Answers as `script` says and after that as `then` does: a kind of reply, a status, (status, body), or a
    function of the request that gives one of those.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.then, self.delay, self.text = [], "ok", 0, lambda body: "A cat."
        self.requests, self.lock, self.active, self.most_active = [], threading.Lock(), 0, 0
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
