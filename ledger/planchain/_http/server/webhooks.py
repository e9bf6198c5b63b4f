"""Announcing questions that wait for a person, signed as the Standard Webhooks specification says.

A payload is thin: whoever may see the call's arguments reads them with their own credential.
"""

import asyncio
import base64
import datetime
import functools
import hmac
import json
import random
import ssl
import time
from urllib.parse import urlsplit

import httpx

from planchain._errors import PlanchainError
from planchain._home import is_loopback

from .telemetry import Metrics, log

RETRY_SECONDS: tuple[float, ...] = (1, 5, 30, 120, 600, 1800)  # a question lapses after an hour
MAX_UNDELIVERED = 10_000
_AT_ONCE, _TIMEOUT = 16, 15


class Webhooks:
    def __init__(self, url: str, secrets: str) -> None:
        """Several secrets, with spaces between them, each sign: that is how one is replaced."""
        try:
            parts = urlsplit(url)
            safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
            self._url = httpx.URL(url)
        except (ValueError, httpx.InvalidURL):
            safe = False
        if not safe or not self._url.host:
            raise PlanchainError("a webhook's address must start with https://, or with http:// on loopback")
        try:
            self._keys = [base64.b64decode(word.removeprefix("whsec_"), validate=True) for word in secrets.split()]
        except ValueError:
            self._keys = []
        if not self._keys or not all(24 <= len(key) <= 64 for key in self._keys):
            raise PlanchainError(
                "a webhook needs $PLANCHAIN_WEBHOOK_SECRET: whsec_ and 24 to 64 random bytes in base64, as from "
                "`echo whsec_$(openssl rand -base64 32)`"
            )
        self._client = httpx.AsyncClient(verify=ssl.create_default_context(), trust_env=False, timeout=_TIMEOUT)
        self._deliveries: set[asyncio.Task[None]] = set()
        self.announce = functools.lru_cache(65_536)(self._announce)  # an agent can send one record many times
        self._sending = asyncio.Semaphore(_AT_ONCE)

    def _announce(
        self, metrics: Metrics, log_name: str, record_id: str, kind: str, agent: str, asked: int, wait: int
    ) -> None:
        if len(self._deliveries) >= MAX_UNDELIVERED:
            metrics.webhooks.labels("dropped").inc()
            return
        data = {"id": record_id, "kind": kind, "agent": agent, "log": log_name, "lapses": _iso(asked + wait)}
        body = json.dumps({"type": "approval.requested", "timestamp": _iso(asked), "data": data}).encode()
        delivery = asyncio.create_task(self._deliver(metrics, f"msg_{record_id}", body))
        self._deliveries.add(delivery)
        delivery.add_done_callback(self._deliveries.discard)

    async def close(self) -> None:
        """What is cut short here is announced again when a replica next starts."""
        if self._deliveries:
            await asyncio.wait(self._deliveries, timeout=1)
        for delivery in list(self._deliveries):
            delivery.cancel()
        await asyncio.gather(*self._deliveries, return_exceptions=True)
        await self._client.aclose()

    async def _deliver(self, metrics: Metrics, message_id: str, body: bytes) -> None:
        for pause in (0, *RETRY_SECONDS):
            await asyncio.sleep(pause * random.uniform(0.8, 1.2))
            try:
                async with self._sending, asyncio.timeout(_TIMEOUT):
                    headers = self._headers(message_id, body)
                    async with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                        delivered, outcome = response.is_success, str(response.status_code)
            except (httpx.HTTPError, TimeoutError) as error:
                delivered, outcome = False, type(error).__name__  # its message could quote a secret address
            metrics.webhooks.labels("delivered" if delivered else "failed").inc()
            log("webhook", id=message_id, outcome=outcome)
            if delivered or outcome == "410":
                return

    def _headers(self, message_id: str, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        signatures = (hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256") for key in self._keys)
        return {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(f"v1,{base64.b64encode(signature).decode()}" for signature in signatures),
        }


def _iso(milliseconds: int) -> str:
    return datetime.datetime.fromtimestamp(milliseconds / 1000, datetime.UTC).isoformat(timespec="milliseconds")
