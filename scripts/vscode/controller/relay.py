"""Passes cells from the test controller to a kernel, and that kernel's messages back, as lines of JSON."""

import json
import subprocess
import sys

import zmq
from jupyter_client.manager import start_new_kernel


def run(client, cell):
    content = {"code": cell["code"], "silent": False, "allow_stdin": True, "stop_on_error": False}
    request = client.session.msg("execute_request", content, metadata={"cellId": cell["cellId"]})
    client.shell_channel.send(request)
    channels = {channel.socket: channel for channel in (client.iopub_channel, client.stdin_channel)}
    while True:
        ready, _, _ = zmq.select(list(channels), [], [])
        message = channels[ready[0]].get_msg()
        if message["parent_header"].get("msg_id") != request["msg_id"]:
            continue
        print(json.dumps({"kind": message["msg_type"], "content": message["content"]}), flush=True)
        if message["msg_type"] == "input_request":
            client.input(json.loads(sys.stdin.readline()))
        if message["content"].get("execution_state") == "idle":
            return


if __name__ == "__main__":
    manager, client = start_new_kernel(stdout=subprocess.DEVNULL)
    try:
        for line in sys.stdin:
            run(client, json.loads(line))
    finally:
        manager.shutdown_kernel(now=True)
