"""An S3 server on loopback, and Hadoop's own shell over a local folder."""

import contextlib
import importlib.util
import itertools
import shlex
import socket
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pyarrow.fs

KEY_ID, SECRET_KEY = "AKIASCULLTESTKEYID00", "sEcReT/of+the/tests/0123456789abcdefghij"
USER, PASSWORD = "ann", "pa<55>&w0rd,$(x)"

_NUMBERS = itertools.count()
_SERVE = """
import sys
from moto.server import ThreadedMotoServer
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


def s3_environment(port):
    """With these no client looks for an address or a credential anywhere else."""
    return {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_SESSION_TOKEN": "",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    }


@contextlib.contextmanager
def s3_server():
    """Yields the port."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", _SERVE], **pipes) as server:
        yield int(server.stdout.readline())


def s3_files(port):
    return pyarrow.fs.S3FileSystem(
        endpoint_override=f"http://127.0.0.1:{port}",
        region="us-east-1",
        access_key=KEY_ID,
        secret_key=SECRET_KEY,
        allow_bucket_creation=True,
    )


class Relay:
    """Passes each HTTP request on to the server, unless `tamper(line, answer)` says otherwise.

    `line` is such as `PUT /bucket/key`, and `answer()` gets the server's bytes. `tamper` returns
    the bytes to send.
    """

    def __init__(self, server_port):
        self.tamper = lambda line, answer: answer()
        self.lines = []
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, client.makefile("rb") as stream, contextlib.suppress(OSError):
            head = list(iter(lambda: stream.readline() or b"\r\n", b"\r\n"))
            if not head:
                return
            fields = dict(line.lower().strip().partition(b": ")[::2] for line in head[1:])
            if b"expect" in fields:
                client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            head = [line for line in head if not line.lower().startswith(b"expect:")]
            body = stream.read(int(fields.get(b"content-length", 0)))
            while b"chunked" in fields.get(b"transfer-encoding", b""):
                size_line = stream.readline()
                body += size_line + stream.read(int(size_line, 16) + 2)
                if int(size_line, 16) == 0:
                    break

            def answer():
                with socket.create_connection(("127.0.0.1", self._server_port)) as server:
                    server.sendall(b"".join(head) + b"\r\n" + body)
                    return b"".join(iter(lambda: server.recv(1 << 16), b""))

            line = head[0].decode().rsplit(" ", 1)[0]
            self.lines.append(line)
            client.sendall(self.tamper(line, answer))


class Bucket:
    def __init__(self, port):
        self.name = f"bucket-{next(_NUMBERS)}"
        self.url = f"s3://{self.name}"
        self.relay = Relay(port)
        s3 = s3_files(port)
        s3.create_dir(self.name)
        self.files = pyarrow.fs.SubTreeFileSystem(self.name, s3)

    def put(self, key, data):
        with self.files.open_output_stream(key, compression=None) as stream:
            stream.write(data)

    def get(self, key):
        return self.files.open_input_file(key).read()

    def keys(self, folder=""):
        selector = pyarrow.fs.FileSelector(folder, allow_not_found=True, recursive=True)
        return sorted(found.path for found in self.files.get_file_info(selector) if found.is_file)


@contextlib.contextmanager
def new_bucket(port, monkeypatch):
    """Whatever is started meanwhile reaches it through its relay."""
    for name, value in s3_environment(port).items():
        monkeypatch.setenv(name, value)
    bucket = Bucket(port)
    for name, value in s3_environment(bucket.relay.port).items():
        monkeypatch.setenv(name, value)
    with contextlib.closing(bucket.relay):
        yield bucket


def java_for_hadoop(folder):
    """The command that starts the shell. An archive of its classes halves the time that takes."""
    with zipfile.ZipFile(folder / "conf.jar", "w") as jar:
        jar.writestr("core-site.xml", "<configuration/>\n")
    jars = Path(importlib.util.find_spec("pyspark").origin).parent / "jars"
    names = ["hadoop-client-*", "slf4j-api-*", "jcl-over-slf4j-*"]
    path = [*(jar for name in names for jar in sorted(jars.glob(name))), folder / "conf.jar"]
    java = ["env", "--unset=LD_PRELOAD", "java"]  # A preloaded sanitizer would judge Java too.
    java += ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
    java += ["-Xlog:disable", "-cp", ":".join(map(str, path))]
    shell = "org.apache.hadoop.fs.FsShell"
    dump = [*java, f"-XX:ArchiveClassesAtExit={folder}/classes", shell, "-ls", folder.as_uri()]
    subprocess.run(dump, capture_output=True, check=True, timeout=120)
    return [*java, f"-XX:SharedArchiveFile={folder}/classes", shell]


class Hadoop:
    """`bin/hadoop` runs org.apache.hadoop.fs.FsShell from pyspark's jars.

    Hadoop's view file system puts `disks/NAME` behind `hdfs://NAME` and `afs://NAME`, so that
    nothing is asked of any network. Each call's arguments are noted, and a test may put shell
    commands in front of it.
    """

    NAMES = ("localhost", "127.0.0.1")

    def __init__(self, home, java=None):
        self.home = home
        self.disk, self.other_disk = (home / "disks" / name for name in self.NAMES)
        for folder in (self.disk, self.other_disk, home / "bin"):
            folder.mkdir(parents=True)
        self.before_each_call("")
        view = "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme"
        settings = {"fs.hdfs.impl": view, "fs.afs.impl": view}
        for name in self.NAMES:
            settings[f"fs.viewfs.mounttable.{name}.linkFallback"] = (home / "disks" / name).as_uri()
        java = java or java_for_hadoop(home)
        java = [*java, *(f"-D{key}={value}" for key, value in settings.items())]
        program = home / "bin" / "hadoop"
        program.write_text(
            f"#!/bin/bash\nhome={shlex.quote(str(home))}\n"
            'echo "$HADOOP_USER_NAME: $*" >>"$home/calls"\n'
            f'shift\nshell() {{ {shlex.join(java)} "$@"; }}\n'
            'source "$home/before"\nshell "$@"\n'
        )
        program.chmod(0o755)

    def before_each_call(self, commands):
        (self.home / "before").write_text(commands)

    def take_calls(self):
        calls = self.home / "calls"
        lines = calls.read_text().splitlines() if calls.exists() else []
        calls.unlink(missing_ok=True)
        return lines
