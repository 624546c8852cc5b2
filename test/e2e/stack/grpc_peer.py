"""A gRPC server that echoes a stream, and a client that sends it each line of its input."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def serve(port: str, key: str, certificate: str) -> None:
    echo = grpc.stream_stream_rpc_method_handler(lambda requests, _: requests)
    handler = grpc.method_handlers_generic_handler("Echo", {"Stream": echo})
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    pair = (Path(key).read_bytes(), Path(certificate).read_bytes())
    server.add_secure_port(f"0.0.0.0:{port}", grpc.ssl_server_credentials([pair]))
    server.start()
    print("serving", flush=True)
    server.wait_for_termination()


def call(target: str, authority: str, name: str) -> None:
    trust = grpc.ssl_channel_credentials(Path(authority).read_bytes())
    with grpc.secure_channel(target, trust, [("grpc.ssl_target_name_override", name)]) as channel:
        for reply in channel.stream_stream("/Echo/Stream")(line.encode() for line in sys.stdin):
            print(reply.decode(), end="", flush=True)


if __name__ == "__main__":
    (serve if sys.argv[1] == "serve" else call)(*sys.argv[2:])
