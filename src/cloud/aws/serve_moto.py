"""Serves moto on one port, with an empty account for each cell.

This process only loads code. It forks one child for each cell, and all that the cell creates
lives in that child. SIGUSR1 ends the child. This process then loads the services that the child
used, so that the next child need not, forks again, and prints READY.

CORRECTIONS comes from `correct_moto.py`.
"""

import importlib
import json
import logging
import os
import shutil
import signal
import sys
import tempfile
from types import SimpleNamespace
from typing import Any, NoReturn, TextIO

from botocore.model import DenormalizedStructureBuilder, OperationNotFoundError
from botocore.parsers import create_parser
from botocore.serialize import create_serializer
from flask import Flask
from moto.core import utils
from moto.core.base_backend import BackendDict
from moto.moto_api._internal import mock_random
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server
from werkzeug.test import EnvironBuilder
from werkzeug.wrappers import Request, Response

READY = "tfrepro: ready"
FAULT_HEADER = "x-tfrepro-fault"
MISSING = "missing"
CBOR = "smithy-rpc-v2-cbor"
CLOUDWATCH_CBOR_PATH = "/service/GraniteServiceVersion20100801/operation/"
OPERATION_FACTS = ("name", "http", "metadata", "service_model", "endpoint", "has_event_stream_output")
# The exit status of a child that was asked to end.
RENEWED = 75


def fault(reason: str) -> Response:
    """A reply that tells tfrepro that moto could not answer."""
    line = " ".join(reason.split())[:300].encode("ascii", "replace").decode()
    return Response(status=501, headers={FAULT_HEADER: line})


def on_exception(error: Exception) -> Any:
    if isinstance(error, NotImplementedError | OperationNotFoundError):
        return fault(MISSING)
    if not isinstance(error, HTTPException):
        return fault(f"{type(error).__name__}: {error}")
    # moto's own errors are AWS's. Those of the web framework mean that no route fits.
    return fault(MISSING) if type(error).__module__.startswith("werkzeug") else error


def on_response(response: Response) -> Response:
    """moto gives a bare 404 for a path of which it knows no operation. AWS does that only in S3."""
    is_bare = response.status_code == 404 and not response.get_data()
    return fault(MISSING) if is_bare and "x-amzn-errortype" not in response.headers else response


def create_app(service: str | None) -> Flask:
    # The last two are moto's own interfaces, which are no part of AWS.
    if service in (None, "moto_api", "instance_metadata"):
        raise NotImplementedError
    app = create_backend_app(service)
    if service in CORRECTIONS:
        CORRECTIONS[service]()
    app.debug = False
    app.register_error_handler(Exception, on_exception)
    if service != "s3":
        app.after_request(on_response)
    return app


dispatcher = DomainDispatcherApplication(create_app)


def call_cloudwatch(request: Request) -> Response:
    """Translates between CBOR, which current SDKs use for CloudWatch, and moto's JSON."""
    name = request.path.removeprefix(CLOUDWATCH_CBOR_PATH)
    operation = utils.get_service_model("cloudwatch").operation_model(name)

    def decode(protocol: str, body: bytes, shape: Any, status: int = 200) -> dict[str, Any]:
        message = {"body": body, "headers": {}, "status_code": status}
        values: dict[str, Any] = create_parser(protocol).parse(message, shape)
        values.pop("ResponseMetadata", None)
        return values

    def encode(protocol: str, values: dict[str, Any], shape: Any) -> bytes:
        # botocore serializes only requests, so `shape` is presented as an operation's input.
        facts = {key: getattr(operation, key) for key in OPERATION_FACTS}
        model = SimpleNamespace(input_shape=shape, **facts)
        serializer = create_serializer(protocol, include_validation=False)
        return bytes(serializer.serialize_to_request(values, model)["body"])

    values = decode(CBOR, request.get_data(), operation.input_shape)
    headers = {key: request.headers.get(key, "") for key in ("authorization", "x-moto-account-id")}
    translated = EnvironBuilder(
        method="POST",
        base_url=request.host_url,
        content_type="application/x-amz-json-1.0",
        headers=headers | {"x-amz-target": f"GraniteServiceVersion20100801.{name}"},
        data=encode("json", values, operation.input_shape),
    )
    reply = Response.from_app(dispatcher, translated.get_environ())
    if FAULT_HEADER in reply.headers:
        return reply
    values = decode("json", reply.get_data(), operation.output_shape, reply.status_code)
    shape = operation.output_shape
    if reply.status_code >= 300:
        values = {"__type": values["Error"]["Code"], "message": values["Error"]["Message"]}
        members = {key: {"type": "string"} for key in values}
        shape = DenormalizedStructureBuilder().with_members(members).build_model()
    reply.set_data(encode(CBOR, values, shape))
    reply.headers.update({"content-type": "application/cbor", "smithy-protocol": "rpc-v2-cbor"})
    reply.headers.remove("x-amz-crc32")
    return reply


def application(environ: dict[str, Any], start_response: Any) -> Any:
    try:
        if environ["PATH_INFO"].startswith(CLOUDWATCH_CBOR_PATH):
            return call_cloudwatch(Request(environ))(environ, start_response)
        return dispatcher(environ, start_response)
    except Exception as error:
        return on_exception(error)(environ, start_response)


server = make_server("127.0.0.1", int(sys.argv[1]), application, threaded=True)


def serve_cell(folder: str, report: TextIO) -> NoReturn:
    def finish(*_: Any) -> NoReturn:
        modules = [name for name in list(sys.modules) if name.startswith("moto.")]
        json.dump({"services": list(dispatcher.app_instances), "modules": modules}, report)
        report.flush()
        os._exit(RENEWED)

    signal.signal(signal.SIGUSR1, finish)
    os.chdir(folder)
    tempfile.tempdir = folder
    # Without this every child would mint the same ids, and they would not be seen to be noise.
    mock_random.seed()
    print(READY, flush=True)
    server.serve_forever()
    os._exit(1)


def load(services: list[str], modules: list[str]) -> None:
    for module in modules:
        importlib.import_module(module)
    for service in set(services) - set(dispatcher.app_instances):
        dispatcher.app_instances[service] = create_app(service)
        try:
            utils.get_service_model(service)
        except Exception:
            pass  # botocore knows this service by another name, so each child loads its model.
    # Creating an application also creates an account, which no cell is to inherit.
    BackendDict.reset()


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    while True:
        folder = tempfile.mkdtemp()
        reader, writer = os.pipe()
        child = os.fork()
        if child == 0:
            serve_cell(folder, os.fdopen(writer, "w"))
        os.close(writer)
        with os.fdopen(reader) as report:
            used = report.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != RENEWED:
            sys.exit(f"the server ended with status {status}")
        shutil.rmtree(folder)
        load(**json.loads(used))


main()
