"""The whole contract of a Handback worker, over HTTP, in the standard library alone. It takes one run at a time."""

import http.client
import json
import signal
import socket
import ssl
import sys
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from typing import Callable, Optional

POLL_MS = 20_000
ACCESS_REFUSED = {"UNAUTHENTICATED", "FORBIDDEN"}
MUST_HAND_BACK = {"WORKER_NOT_ACCEPTING", "RUN_HAS_UNKNOWN_EFFECT", "RUN_HELD", "EFFECT_INPUT_CHANGED", "STALE_TOKEN"}


class NotApplied(Exception):
    """Raise it from `perform` when this attempt did nothing, and another may work."""


class Rejected(Exception):
    """Raise it from `perform` when the provider refused the call, and would again."""


class Failed(Exception):
    """The step raised, or the effect did not happen. It is the same on resume."""


class ResultNotStored(Exception):
    """The effect did happen, but its result could not be kept."""


class Refusal(Exception):
    def __init__(self, problem):
        super().__init__(problem["detail"])
        self.code = problem["code"]


class Suspend(BaseException):
    """Unwinds the handler. It is no Exception, so an agent loop does not show it to the model as a tool's error."""

    def __init__(self, **until):
        self.until = until


@dataclass
class Effect:
    type: str
    perform: Callable  # (input, key, timeout_s) -> result. Anything else that it raises means "it may have happened".
    lookup: Optional[Callable] = None  # (input, key, timeout_s) -> result, or None if the provider has no record
    policy: dict = field(default_factory=dict)  # timeoutMs, dedupWindowMs, settleMs, manualCheck, ...


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


def request(url, body=None, headers=None, timeout_s=30, tls=None):
    """One request: no retry and no redirect. Gives the status and the parsed body."""
    data = None if body is None else json.dumps(body, allow_nan=False).encode()
    headers = {"Content-Type": "application/json", **(headers or {})}
    opener = urllib.request.build_opener(_NoRedirect, urllib.request.HTTPSHandler(context=tls))
    try:
        response = opener.open(urllib.request.Request(url, data, headers), timeout=timeout_s)
    except urllib.error.HTTPError as error:
        response = error
    except urllib.error.URLError as error:
        if isinstance(error.reason, (ConnectionRefusedError, socket.gaierror)):
            raise NotApplied(f"Could not connect: {error.reason}") from error
        raise
    with response:
        return response.status, json.load(response)


class Run:
    """One pass over a run. A call that an earlier pass recorded gives its result again."""

    def __init__(self, worker, claim):
        self.id, self.token = claim["runId"], claim["token"]
        self.dropped = False
        self._worker = worker
        self._steps = {step["name"]: step for step in claim["steps"]}
        self._used = set()

    def post(self, path, **body):
        try:
            return self._worker.post(f"/runs/{urllib.parse.quote(self.id, safe='')}{path}", token=self.token, **body)
        except Refusal as refusal:
            raise Suspend() if refusal.code in MUST_HAND_BACK else refusal

    def step(self, name, work):
        """`work` can run twice, if the worker is lost before its result is recorded."""
        self._use(name)
        record = self._steps.get(name)
        if record is None:
            if not self._may_work():
                raise Suspend()
            try:
                record = {"result": json.loads(json.dumps(work(), allow_nan=False))}
            except Exception as error:
                if not self._may_work():
                    raise Suspend() from error
                record = {"error": {"message": repr(error)}}
            self.post("/steps", name=name, **record)
        if "error" in record:
            raise Failed(record["error"]["message"])
        return record.get("result")

    def effect(self, name, effect, input):
        """It is sent only when the control plane says so, and that takes grounds if it may have happened before."""
        self._use(name)
        ask = dict(name=name, type=effect.type, input=input, hasLookup=bool(effect.lookup), **effect.policy)
        asked_at = time.monotonic()
        # One pass makes one attempt, so a repeat of this request can only mean that same attempt.
        intent = self.post("/effects", **ask)
        if intent["dispatch"]:
            outcome = self._attempt(effect, input, intent, asked_at)
            path = f"/effects/{intent['key']}/outcome"
            state = self._worker.post(path, token=self.token, attempt=intent["attempt"], **outcome)["state"]
            if state == "RETRYABLE":
                raise Suspend(resumeAfterMs=min(250 * 2 ** (intent["attempt"] - 1), 300_000))
            # The run goes on with what is on record, which a lookup may have put there first.
            intent = self.post("/effects", attempt=intent["attempt"], **ask)
        if intent["state"] == "FAILED":
            raise Failed(intent["error"]["message"])
        if intent["state"] != "SUCCEEDED":
            raise Suspend()
        if "resultError" in intent:
            raise ResultNotStored(intent["resultError"])
        return intent.get("result")

    def _attempt(self, effect, input, intent, asked_at):
        if time.monotonic() >= self._worker.lease_ends_at:
            self._worker.heartbeat()
        left_s = asked_at + intent["timeoutMs"] / 1000 - time.monotonic()
        expiry = intent.get("expiresAt")
        has_expired = expiry and time.time() >= datetime.fromisoformat(expiry.replace("Z", "+00:00")).timestamp()
        if not self._may_work() or has_expired or left_s < intent["timeoutMs"] / 2000:
            return {"status": "unsent"}
        try:
            return _success(effect.perform(input, intent["key"], left_s))
        except Rejected as error:
            return {"status": "failed", "error": str(error)}
        except NotApplied as error:
            return {"status": "not-applied", "error": str(error)}
        except Exception as error:
            return {"status": "unknown", "error": repr(error)}

    def _may_work(self):
        return not self.dropped and not self._worker.draining.is_set()

    def _use(self, name):
        if name in self._used:
            raise ValueError(f'The name "{name}" was used twice in this run.')
        self._used.add(name)


def _success(result):
    receipt = {"status": "succeeded"}
    if isinstance(result, dict) and result.get("id"):
        receipt["providerId"] = str(result["id"])
    try:
        if len(json.dumps(result, allow_nan=False)) > 8 * 2**20:
            raise ValueError("It is larger than 8 MiB.")
    except (TypeError, ValueError) as error:
        return {**receipt, "resultError": str(error)}
    return {**receipt, "result": result}


class _Registration:
    """A worker's life under one id."""

    def __init__(self, url, runs, effects, headers, tls):
        self.headers, self.tls = headers, tls
        self.url, self.runs, self.effects = url, runs, {effect.type: effect for effect in effects}
        self.draining, self.emptied, self.ended = threading.Event(), threading.Event(), threading.Event()
        self.path = self.current = self.refusal = None
        self.lease_ends_at = 0
        self.is_lost = False

    def post(self, path, **body):
        """Every command is safe to repeat, so it is sent until there is an answer."""
        json.dumps(body, allow_nan=False)
        while not self.ended.is_set():
            try:
                status, answer = request(self.url + path, body, self.headers, 5 + body.get("waitMs", 0) / 1000, self.tls)
                if status < 400:
                    return answer
                if answer.get("code") in ACCESS_REFUSED:
                    self.refusal = Refusal(answer)
                    self.ended.set()
                    break
                if "code" in answer and not answer.get("retryable"):
                    raise Refusal(answer)
                trouble = answer.get("detail", status)
            except (NotApplied, OSError, ValueError, http.client.HTTPException) as error:
                trouble = error
            print(f"The control plane does not answer ({trouble}). Trying again.", file=sys.stderr)
            self.ended.wait(0.5)
        raise Suspend()

    def live(self, name, lease_ms):
        lookups = [effect.type for effect in self.effects.values() if effect.lookup]
        about = dict(name=name, runTypes=list(self.runs), lookupTypes=lookups, leaseMs=lease_ms)
        self.path = "/workers/" + self.post("/workers", requestId=str(uuid.uuid4()), **about)["workerId"]
        self.lease_s = lease_ms / 1000
        _start(self._repeat, self.ended, self._beat)
        if lookups:
            _start(self._repeat, self.draining, self._look_up)
        self._repeat(self.draining, self._claim)
        self.emptied.set()

    def heartbeat(self):
        sent_at, run = time.monotonic(), self.current
        standing = self.post(self.path + "/heartbeat")
        if run and all(claim["token"] != run.token for claim in standing["claims"]):
            run.dropped = True
        self.lease_ends_at = sent_at + self.lease_s
        if standing["state"] != "ACCEPTING":
            self.draining.set()
        self.is_lost = standing["lost"]

    def drain(self, drain_ms):
        self.post(self.path + "/drain", deadlineMs=drain_ms, by="worker")
        self.emptied.wait(drain_ms / 1000)
        # Whatever is still in flight becomes UNKNOWN.
        self.post(self.path + "/drain", deadlineMs=0, by="worker")
        self.is_lost = self.post(self.path + "/stop")["lost"]
        self.ended.set()

    def _repeat(self, until, action):
        while not until.is_set():
            try:
                action()
            except Suspend:
                return
            except Refusal as refusal:
                self.is_lost |= refusal.code == "WORKER_NOT_FOUND"
                if refusal.code in ("WORKER_NOT_ACCEPTING", "WORKER_NOT_FOUND"):
                    self.draining.set()
                else:
                    print(refusal, file=sys.stderr)
                until.wait(1)

    def _beat(self):
        self.heartbeat()
        self.ended.wait(min(self.lease_s / 3, 1))

    def _claim(self):
        # With its id, a request that is sent again gets the same claim, so none is orphaned.
        for claim in self.post(self.path + "/claims", waitMs=POLL_MS, requestId=str(uuid.uuid4()))["claims"]:
            run = self.current = Run(self, claim)
            try:
                try:
                    run.post("/complete", output=self.runs[claim["type"]](run, claim.get("input")))
                except Exception as error:
                    run.post("/fail", error=repr(error))
            except Suspend as suspend:
                try:
                    run.post("/hand-back", **suspend.until)
                except Suspend:
                    pass  # The claim has ended without us.

    def _look_up(self):
        for question in self.post(self.path + "/lookups", waitMs=POLL_MS)["lookups"]:
            try:
                lookup = self.effects[question["type"]].lookup
                result = lookup(question.get("input"), question["key"], question["timeoutMs"] / 1000)
                answer = {"status": "absent"} if result is None else _success(result)
            except Exception as error:
                answer = {"status": "inconclusive", "error": repr(error)}
            self.post(f"/lookups/{question['lookupId']}/answer", **answer)


def _start(target, *args):
    def quietly():
        try:
            target(*args)
        except Suspend:
            pass

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    return thread


def work(
    url, runs, effects=(), pool="default", name=socket.gethostname(), lease_ms=10_000, drain_ms=20_000, access_token=None, tls_ca=None
):
    """Works until SIGTERM or SIGINT, drains, and gives whether the control plane confirmed that it is safe to exit."""
    token = (access_token or "").strip()
    # http.client would quote a header that it cannot send.
    if not (token.isascii() and token.isprintable()):
        raise ValueError("The access token must be printable ASCII. Check that it was copied whole.")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    tls = ssl.create_default_context(cafile=tls_ca) if tls_ca else None
    signals = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _frame: signals.append(number))
    while True:
        worker = _Registration(f"{url.rstrip('/')}/v1/pools/{pool}", runs, effects, headers, tls)
        living = _start(worker.live, name, lease_ms)
        # Drained by an operator, it idles here: if it ended, its supervisor would only start it again.
        while not signals and not worker.is_lost:
            has_died = not living.is_alive() and not worker.emptied.is_set()
            if worker.refusal:
                raise worker.refusal
            if has_died:
                raise RuntimeError("The worker stopped on the error above.")
            time.sleep(0.05)
        worker.draining.set()
        if signals:
            break
        print("The worker lost its lease, and with it its run. It registers again.", file=sys.stderr)
        # A call that is still in flight reports what it saw, which is evidence.
        _start(lambda lost: (lost.emptied.wait(), lost.ended.set()), worker)
    if worker.path is None:
        return True
    _start(worker.drain, drain_ms)
    return worker.ended.wait(drain_ms / 1000 + 1) and not worker.is_lost and not worker.refusal
