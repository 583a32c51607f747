"""Servers on a free port of the loopback interface."""

import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import uvicorn


@contextmanager
def serving(*arguments):
    """Run `cubemt serve`, and yield its address and its process."""
    command = [sys.executable, "-m", "cubemt", "serve", "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            announcement = next(line for line in process.stdout if "serving on" in line)
            yield announcement.split()[-1], process
        finally:
            process.kill()


@contextmanager
def serving_on_a_thread(app, **settings):
    """Yield the port, the server and its thread."""
    server = uvicorn.Server(uvicorn.Config(app, ws="none", log_config=None, **settings))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1], server, thread
        finally:
            server.should_exit = True
            thread.join(60)
