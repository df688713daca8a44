"""An agent that refunds an order. Its model turns are steps, and its tool calls are effects."""

import json
import os
import sys
import urllib.parse

from handback import Effect, Failed, Rejected, request, work

REFUNDS = os.environ.get("PAYMENTS_URL", "http://127.0.0.1:7430") + "/refunds"
MAX_TURNS = 10


def send_refund(input, key, timeout_s):
    status, body = request(REFUNDS, input, {"Idempotency-Key": key}, timeout_s)
    if status == 422:
        raise Rejected(body["error"])
    if status != 200:
        raise RuntimeError(f"Payments answered {status}.")
    return body


def find_refund(_input, key, timeout_s):
    status, made = request(f"{REFUNDS}?{urllib.parse.urlencode({'key': key})}", timeout_s=timeout_s)
    if status != 200:
        raise RuntimeError(f"Payments answered {status}.")
    return made[0] if made else None


# This provider drops repeats of a key. Leave dedupWindowMs out for one that does not.
REFUND = Effect("payments.refund", send_refund, find_refund, {"dedupWindowMs": 24 * 3_600_000})
SCHEMA = {"type": "object", "properties": {"orderId": {"type": "string"}, "cents": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}]


def scripted_model(messages):
    if messages[-1]["role"] == "tool":
        return {"role": "assistant", "content": f"Payments said: {messages[-1]['content']}"}
    call = {"id": "call", "type": "function", "function": {"name": "refund", "arguments": messages[-1]["content"]}}
    return {"role": "assistant", "tool_calls": [call]}


def real_model(messages):
    url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions"
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    status, body = request(url, {"model": os.environ["MODEL"], "messages": messages, "tools": TOOLS}, headers, 120)
    if status != 200:
        raise RuntimeError(f"The model answered {status}.")
    return body["choices"][0]["message"]


def support(run, ticket):
    model = real_model if os.environ.get("MODEL") else scripted_model
    messages = [
        {"role": "system", "content": "Refund the order in this ticket, and say how it went."},
        {"role": "user", "content": json.dumps(ticket)},
    ]
    for turn in range(1, MAX_TURNS + 1):
        message = run.step(f"agent/{turn}", lambda: model(messages))
        messages.append(message)
        if not message.get("tool_calls"):
            return message["content"]
        for position, call in enumerate(message["tool_calls"], 1):
            try:
                if call["function"]["name"] != "refund":
                    raise Failed("There is no such tool.")
                result = run.effect(f"agent/{turn}/{position}", REFUND, json.loads(call["function"]["arguments"]))
            except (Failed, json.JSONDecodeError) as error:
                result = {"error": str(error)}
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    raise RuntimeError(f"The model had not finished after {MAX_TURNS} turns.")


if __name__ == "__main__":
    if os.environ.get("MODEL") and not os.environ.get("OPENAI_API_KEY"):
        sys.exit("MODEL is set, so set OPENAI_API_KEY too.")
    print("Taking support runs. Ctrl-C drains.", flush=True)
    is_safe = work(
        os.environ.get("HANDBACK_URL", "http://127.0.0.1:7420"),
        runs={"support": support},
        effects=[REFUND],
        pool=os.environ.get("HANDBACK_POOL", "default"),
        lease_ms=int(os.environ.get("LEASE_MS", 10_000)),
        drain_ms=int(os.environ.get("DRAIN_MS", 20_000)),
        access_token=os.environ.get("HANDBACK_ACCESS_TOKEN"),
        tls_ca=os.environ.get("HANDBACK_TLS_CA"),
    )
    if not is_safe:
        sys.exit("The drain was not confirmed. A call in flight will become UNKNOWN and be reconciled.")
    print("Drained.")
