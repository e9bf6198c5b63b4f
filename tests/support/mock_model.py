"""A scripted model on loopback that speaks to Claude Code, Codex and Gemini CLI.

Run as a program, it serves while a command runs, so that both can share a network namespace that has no way out.
A script maps a task's name to its turns, and a turn is a list of [tool, arguments]. A conversation plays the task
that its latest prompt names, as in `TASK:main`.
"""

import fcntl
import itertools
import json
import os
import re
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOKENS_IN, TOKENS_OUT = 10, 5
_ids = itertools.count()


def new_id(prefix):
    return f"{prefix}_{os.getpid()}_{next(_ids)}"


def anthropic(request, calls):
    usage = {"input_tokens": TOKENS_IN, "output_tokens": 0}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": request["model"], "usage": usage}
    yield {"type": "message_start", "message": message | {"content": []}}
    blocks = [
        (
            {"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(args)},
        )
        for name, args in calls
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": TOKENS_OUT}}
    yield {"type": "message_stop"}


def openai(request, calls):
    def item(name, args):
        namespace, _, name = name.rpartition(".")
        call = {"call_id": new_id("call"), "name": name} | ({"namespace": namespace} if namespace else {})
        if isinstance(args, str):
            return call | {"type": "custom_tool_call", "input": args}
        text = json.dumps(args).replace("AGENT_ID", spawned[-1]).replace('"SESSION_ID"', running[-1])
        return call | {"type": "function_call", "arguments": text}

    outputs = " ".join(str(item.get("output")) for item in request["input"])
    spawned = ["", *re.findall(r'"agent_id":"([\w-]+)"', outputs)]
    running = ["0", *re.findall(r"session ID (\d+)", outputs)]
    response = {"id": new_id("resp")}
    yield {"type": "response.created", "response": response}
    text = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    for output in [item(*call) for call in calls] or [text]:
        yield {"type": "response.output_item.done", "item": output}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT}
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def google(request, calls):
    parts = [{"functionCall": {"name": name, "args": args}} for name, args in calls] or [{"text": "Done."}]
    usage = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT}
    yield {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": usage | {"totalTokenCount": TOKENS_IN + TOKENS_OUT},
    }


def task_of(request):
    """Only prompts count: a parent's history also holds its child's task, in the call that spawned it."""
    texts = []
    for message in request.get("messages") or request.get("input") or request.get("contents") or ():
        if message.get("role") == "user":
            parts = message.get("content") or message.get("parts")
            texts += [parts] if isinstance(parts, str) else [part.get("text", "") for part in parts]
    return (re.findall(r"TASK:(\w+)", " ".join(texts)) or ["main"])[-1]  # a resumed history may lack its start


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        routes = {"/messages": anthropic, "/responses": openai, ":streamGenerateContent": google}
        speak = next((speak for end, speak in routes.items() if self.path.partition("?")[0].endswith(end)), None)
        if speak is None:
            self.send_error(404)
            return
        # A request that offers no tools is for a title or a summary.
        task = task_of(request) if any(part.get("tools") for part in (request, *request.get("input", ()))) else None
        self.server.requests.append({"task": task, "body": request})
        turns = self.server.script.get(task)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in speak(request, turns.pop(0) if turns else []):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def raise_loopback():
    """It starts out down in a new network namespace."""
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up_and_running))


def main(folder):
    stage = json.loads((folder / "stage.json").read_text())
    if stage["isolated"]:
        raise_loopback()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.script, server.requests = stage["script"], []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    for config in folder.glob("user/.codex/config.toml"):  # Codex has no variable for it
        config.write_text(re.sub(r"MODEL_URL|http://127\.0\.0\.1:\d+", url, config.read_text()))
    environment = {name: value.replace("MODEL_URL", url) for name, value in stage["environment"].items()}
    try:
        return subprocess.run(stage["command"], env=environment, timeout=240).returncode
    finally:
        (folder / "requests.json").write_text(json.dumps(server.requests))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
