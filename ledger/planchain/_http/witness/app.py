"""A witness's two routes, as c2sp.org/tlog-witness has them. Nobody needs a credential: the log's signature is one."""

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from planchain._errors import LedgerError
from planchain._http.server.access import Refusal
from planchain._http.server.admission import buckets, read_body
from planchain._http.server.telemetry import log
from planchain_verifier.log import MAX_REQUEST_BYTES, SIZE_TYPE, Addition, Invalid

from .witness import Behind, Witness

RATE = 500  # requests a second from one address
_STATUS = {"wrong_log": 404, "bad_signature": 403, "bad_proof": 422}


def build_app(witness: Witness) -> Starlette:
    addresses = buckets(RATE)

    def admit(request: Request) -> None:
        addresses(request.client and request.client.host).take()

    async def add_checkpoint(request: Request) -> Response:
        admit(request)
        addition = Addition.parse(await read_body(request, MAX_REQUEST_BYTES))
        try:
            line = await run_in_threadpool(witness.add, addition)
        except Behind as behind:
            return Response(f"{behind.size}\n", 409, {"content-type": SIZE_TYPE})
        except Invalid as error:
            if error.code == "bad_proof":  # the log signed it, so it may be the evidence of a fork
                log("inconsistent", cause=error.cause, checkpoint=addition.note)
            raise
        return PlainTextResponse(line)

    async def latest(request: Request) -> Response:
        admit(request)
        if note := await run_in_threadpool(witness.latest, request.path_params["origin_hash"]):
            return PlainTextResponse(note, headers={"cache-control": "no-store"})
        raise Invalid("wrong_log", "this witness has cosigned no checkpoint of that log")

    return Starlette(
        routes=[Route("/add-checkpoint", add_checkpoint, methods=["POST"]), Route("/{origin_hash}/checkpoint", latest)],
        exception_handlers=dict.fromkeys((Invalid, Refusal, LedgerError), _refuse),
    )


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return PlainTextResponse(f"{error.message}\n", error.status)
    if isinstance(error, Invalid):
        return PlainTextResponse(f"{error.cause}\n", _STATUS.get(error.code, 400))
    log("warning", message=str(error))
    return PlainTextResponse("the witness cannot use its store; its log says why\n", 503)
