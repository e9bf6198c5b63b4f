"""The real OpenAI and Anthropic clients, whose transport answers in this process with scripted tool calls."""

import json
import uuid

import anthropic
import httpx2
import openai

from .stage import MODEL, TOKENS


class Api:
    """`ask` sends the conversation and appends the model's turn to it, as a hand-written loop does."""

    def __init__(self):
        self.messages, self.requests = [{"role": "user", "content": "Go"}], []
        http = httpx2.Client(transport=httpx2.MockTransport(self._serve))
        self.client = self.client_class(api_key="dummy", base_url="http://127.0.0.1", http_client=http)

    def script(self, *turns, **fields):
        """A turn is a list of (tool, arguments); `fields` replace those of each response."""
        bodies = (self.body([(uuid.uuid4().hex, *call) for call in calls]) for calls in turns)
        self._answers = [{"id": "id", "model": MODEL, **body, **fields} for body in bodies]

    def ask(self, *calls, **fields):
        self.script(calls, **fields)
        return self.create()

    def _serve(self, request):
        self.requests.append(json.loads(request.content))
        return httpx2.Response(200, json=self._answers.pop(0))


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class ChatCompletions(Api):
    client_class = openai.OpenAI

    def body(self, calls):
        made = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": as_json(args)}}
            for id, name, args in calls
        ]
        choice = {"index": 0, "message": {"role": "assistant", "content": "", "tool_calls": made or None}}
        return {"object": "chat.completion", "choices": [choice], "usage": {"total_tokens": TOKENS}}

    def create(self):
        response = self.client.chat.completions.create(model=MODEL, messages=self.messages)
        self.messages.append(response.choices[0].message)
        return response

    def heard(self):
        sent = self.requests[-1]["messages"]
        texts = {message["tool_call_id"]: message["content"] for message in sent if message["role"] == "tool"}
        return [texts[call["id"]] for message in sent for call in message.get("tool_calls") or ()]


class Responses(Api):
    client_class = openai.OpenAI

    def body(self, calls):
        made = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": as_json(args)}
            for id, name, args in calls
        ]
        return {"object": "response", "output": made, "usage": {"total_tokens": TOKENS}}

    def create(self):
        response = self.client.responses.create(model=MODEL, input=self.messages)
        self.messages += response.output
        return response

    def heard(self):
        sent = self.requests[-1]["input"]
        texts = {item["call_id"]: item["output"] for item in sent if item.get("type") == "function_call_output"}
        return [texts[item["call_id"]] for item in sent if item.get("type") == "function_call"]


class Messages(Api):
    client_class = anthropic.Anthropic

    def body(self, calls):
        made = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls]
        usage = {"input_tokens": TOKENS - 7, "cache_read_input_tokens": 2, "output_tokens": 5}
        return {"type": "message", "role": "assistant", "content": made, "usage": usage}

    def create(self):
        response = self.client.messages.create(model=MODEL, max_tokens=100, messages=self.messages)
        self.messages.append({"role": "assistant", "content": response.content})
        return response

    def heard(self):
        blocks = [block for message in self.requests[-1]["messages"][1:] for block in message["content"]]
        texts = {block["tool_use_id"]: block["content"] for block in blocks if block["type"] == "tool_result"}
        return [texts[block["id"]] for block in blocks if block["type"] == "tool_use"]
