"""An agent as a workflow: tools, an approval that can time out, a token rate, and a live answer.

Run `python examples/agent.py` and open http://127.0.0.1:8000. It needs FastAPI and uvicorn. The
model is a local stand-in, so no key is needed.
"""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI, Header
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse

from queuety_async import (
    InvalidState,
    Job,
    JobNotFound,
    Queuety,
    Signal,
    Sleep,
    Workflow,
    WorkflowCancelled,
    current_job,
    to_plain,
)

APPROVAL_WITHIN = 60

app = Queuety(os.environ.get("QUEUETY_DATABASE_URL", "sqlite:///agent.db"))
api = FastAPI(lifespan=app.lifespan())


@dataclass
class Call:
    tool: str
    order: int


@dataclass
class Final:
    answer: str


def stand_in_model(transcript: list[str]) -> tuple[str, Call | Final]:
    """What a model would say next, and what it would do."""
    if len(transcript) == 1:
        return "Let me look at that order.", Call("look_up", 1042)
    if len(transcript) == 2:
        return "It is late, so I suggest a refund.", Call("refund", 1042)
    return (answer := f"Here is where we stand: {transcript[-1]}."), Final(answer)


@dataclass
class Think(Job):
    """A child job, so that the token rate can hold it without holding a worker."""

    transcript: list[str]
    tries = 5

    @property
    def rate_limit(self) -> tuple[int, float, str, int]:
        return 10_000, 60, "tokens", self.prompt_tokens + 500

    @property
    def prompt_tokens(self) -> int:
        return sum(len(line.split()) for line in self.transcript)

    async def handle(self) -> Call | Final:
        text, action = stand_in_model(self.transcript)
        for word in (words := text.split()):
            await asyncio.sleep(0.03)
            await current_job().emit({"text": f"{word} "})
        await current_job().charge(self.prompt_tokens + len(words), key="tokens")
        return action


async def look_up(order: int) -> str:
    return f"order {order} is nine days late"


async def refund(order: int, idempotency_key: str) -> str:
    """A step may repeat after a crash, so a real payment provider is given the key."""
    return f"order {order} was refunded"


@dataclass
class Support(Workflow):
    question: str

    async def handle(self) -> str:
        transcript = [self.question]
        try:
            while isinstance(action := await self.run(Think(transcript)), Call):
                transcript = [*transcript, await self.use(action)]
        except WorkflowCancelled:
            await current_job().emit({"text": "Stopped at your request."})
            raise
        return action.answer

    async def use(self, call: Call) -> str:
        if call.tool == "look_up":
            return await self.step(look_up, call.order)
        # The signal is named for its question, so a late answer cannot approve another.
        approval = f"refund-{call.order}"
        await current_job().emit({"question": f"Refund order {call.order}?", "signal": approval})
        _, approved = await self.race(answer=Signal(approval), late=Sleep(APPROVAL_WITHIN))
        if not approved:
            return "the refund was not approved"
        return await self.step(refund, call.order, f"{current_job().id}:{approval}")


@api.post("/runs")
async def start(question: Annotated[str, Body(embed=True, max_length=2000)]) -> int:
    return await Support.dispatch(question)


@api.get("/runs/{run}/events")
async def events(run: int, last_event_id: Annotated[int, Header(ge=0)] = 0) -> StreamingResponse:
    """A browser that reconnects sends the id of the last event that it saw."""

    async def stream() -> AsyncIterator[str]:
        async for event in app.watch(run, after=last_event_id):
            yield f"id: {event.number}\ndata: {json.dumps(to_plain(event))}\n\n"
        yield f"event: end\ndata: {(await app.get(run)).status}\n\n"

    await app.get(run)  # so that an unknown run is refused before the stream begins
    return StreamingResponse(stream(), media_type="text/event-stream")


@api.post("/runs/{run}/signals/{name}")
async def answer(run: int, name: str, approved: Annotated[bool, Body(embed=True)]) -> None:
    await app.signal(run, name, approved)


@api.post("/runs/{run}/cancel")
async def cancel(run: int) -> None:
    await app.cancel(run, graceful=True)


@api.exception_handler(JobNotFound)
@api.exception_handler(InvalidState)
async def refuse(request: object, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, JobNotFound) else 409)


@api.get("/", response_class=HTMLResponse)
async def page() -> str:
    return """<!doctype html><meta charset="utf-8"><title>Support agent</title>
<form><input aria-label="Question" value="Where is order 1042?"> <button>Ask</button></form>
<main aria-live="polite"></main>
<script type="module">
const main = document.querySelector("main");
const add = (parent, tag, textContent = "") =>
  parent.appendChild(Object.assign(document.createElement(tag), {textContent}));
const post = (path, body) => fetch(path, {
  method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body),
});

document.querySelector("form").onsubmit = async (submit) => {
  submit.preventDefault();
  const run = await (await post("/runs", {question: submit.target[0].value})).json();
  const source = new EventSource(`/runs/${run}/events`), lines = new Map();
  main.replaceChildren();
  add(main, "button", "Stop").onclick = () => post(`/runs/${run}/cancel`);
  source.onmessage = ({data}) => {
    const {job_id, attempt, value} = JSON.parse(data);
    if (value.question) {
      const line = add(main, "p", `${value.question} `);
      for (const [label, approved] of [["Approve", true], ["Decline", false]])
        add(line, "button", label).onclick = () => {
          line.remove();
          post(`/runs/${run}/signals/${value.signal}`, {approved});
        };
      return;
    }
    if (lines.get(job_id)?.attempt !== attempt) {  // a retry replaces what the last try said
      lines.get(job_id)?.line.remove();
      lines.set(job_id, {attempt, line: add(main, "p")});
    }
    lines.get(job_id).line.append(value.text);
  };
  source.addEventListener("end", ({data}) => {
    source.close();
    main.querySelectorAll("button").forEach((button) => button.remove());
    add(main, "p", `The run is ${data}.`);
  });
};
</script>"""


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8000
    uvicorn.run(api, host="127.0.0.1", port=port, timeout_graceful_shutdown=1)
