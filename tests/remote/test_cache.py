"""cache= with a URL: a real S3 server, and a small web server for what S3 cannot be made to do."""

import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import needs
from harness import hip
from kbake.model.urls import without_secrets
from kbake.remote import cache as shared
from kbake.store.record import seal, unseal
from kbake.store.results import Store
from servers import ACCESS_KEY, LOOPBACK, SECRET_KEY, free_ports, s3_variables, seaweedfs

ALL = "configs=all"
SECRETS = (SECRET_KEY, ACCESS_KEY, "hunter2", "signature123")

# A protocol that fails, and leaves a thread at work in OpenSSL. Whether the clean-up of that library would then crash
# is a matter of chance, so a second native exit handler crashes for certain.
ENDLESS_REQUEST = """
import atexit, ctypes, fsspec, ssl, threading

def load_certificates():
    while True:
        ssl.create_default_context()

class Endless(fsspec.AbstractFileSystem):
    def cat_file(self, path):
        threading.Thread(target=load_certificates, daemon=True).start()
        libc.on_exit(libc.abort, None)
        raise ConnectionError

fsspec.register_implementation("endless", Endless)
atexit.register(print, "Python's handlers have run")
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
libc.fputs(b"buffered by C", ctypes.c_void_p(libc.fopen(b"native.log", b"w")))
"""

# A protocol with a connection for each thread, as FTP has, whose server has none left for an upload.
ONLY_FOR_READERS = """
import fsspec, traceback
from fsspec.implementations.local import LocalFileSystem

class OnlyForReaders(LocalFileSystem):
    cachable = False

    def __init__(self):
        if any(frame.name == "_write" for frame in traceback.extract_stack()):
            raise ConnectionRefusedError
        super().__init__()

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("readers://")

fsspec.register_implementation("readers", OnlyForReaders)
"""


@pytest.fixture(scope="module")
def s3_port(tmp_path_factory):
    needs.module("s3fs")
    with seaweedfs(needs.program("weed"), tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture(scope="module")
def bucket(s3_port):
    """The bucket `kernels`, through a client of the test's own."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3_variables(s3_port).items():
            patch.delenv(name) if value is None else patch.setenv(name, value)
        import botocore.session

        client = botocore.session.Session().create_client("s3", endpoint_url=f"http://{LOOPBACK}:{s3_port}")
        client.create_bucket(Bucket="kernels")
        client.put_object(Bucket="kernels", Key="ready", Body=bytes(4096))
    yield client
    client.close()


@pytest.fixture
def s3(s3_port, bucket):
    return {"env": s3_variables(s3_port)}


@pytest.fixture
def web():
    """Keeps what is PUT. A test may set `before`, which runs ahead of each answer and can give a status.

    It may also set `missing`, the status for a path that holds nothing, and `error`, the body of each failure.
    """
    needs.module("fsspec"), needs.module("aiohttp")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # an S3 client waits for "100 Continue"

        def answer(self):
            path, _, query = self.path.partition("?")
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            is_signed = query == "sig=signature123" or ACCESS_KEY in self.headers.get("Authorization", "")
            status = server.before(self) or (not is_signed and 403)
            if not status and self.command == "PUT":
                server.files[path] = sent
            status = status or (200 if path in server.files else server.missing)
            body = server.error if status != 200 else server.files[path] if self.command == "GET" else b""
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_PUT = do_HEAD = answer

        def log_message(self, *arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server((LOOPBACK, 0), Handler) as server:
        server.files, server.before = {}, lambda request: None
        server.missing, server.error = 404, b""
        server.cache = f"cache=http://user:hunter2@{LOOPBACK}:{server.server_port}/cache?sig=signature123"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def is_object(name, data):
    """The other entries say what jobs have read."""
    return isinstance(unseal(name.rpartition("/")[2], data), tuple)


def entries(bucket, prefix):
    names = [each["Key"] for each in bucket.list_objects_v2(Bucket="kernels", Prefix=prefix).get("Contents", [])]
    return [name for name in names if is_object(name, bucket.get_object(Bucket="kernels", Key=name)["Body"].read())]


def objects(web):
    return [path for path, data in web.files.items() if is_object(path, data)]


def s3_error(code):
    return f"<Error><Code>{code}</Code><Message>Refused for {ACCESS_KEY}</Message></Error>".encode()


def assert_one_warning(run, *words):
    (warning,) = run.report["warnings"]
    assert run.stderr == f"kbake: warning: {warning}\n"
    for word in words:
        assert word in warning


def assert_no_secrets(project, run):
    files = [path for folder in ("build", "dist") for path in (project.root / folder).rglob("*") if path.is_file()]
    for secret in SECRETS:
        assert secret not in run.output
        assert not [path for path in files if secret.encode() in path.read_bytes()]


def test_a_fresh_checkout_compiles_only_what_s3_lacks_and_a_reader_writes_nothing(scale, tmp_path, s3, bucket):
    cache = "cache=s3://kernels/fresh"
    first = scale.build(cache, **s3)
    assert (first.compiled, first.stderr) == (["scale 1", "scale 2"], "")
    assert_no_secrets(scale, first)
    other = scale.copy(tmp_path / "some/other/folder")
    run = other.build(cache, ALL, "cache_mode=read-only", **s3)
    assert (run.compiled, run.stderr) == (["scale 3", "scale 4"], "")
    assert len(entries(bucket, "fresh/")) == 2
    assert other.build(cache, ALL, **s3).compiled == []
    assert len(entries(bucket, "fresh/")) == 4
    assert scale.build(cache, ALL, **s3).compiled == []
    scale.assert_as_clean(ALL)


def test_a_build_of_only_some_stale_jobs_sends_what_it_compiled(scale, s3, bucket):
    run = scale.build("cache=s3://kernels/some", "arch=gfx90a,gfx942", "dist/lib-1.0-gfx942.kbake", **s3)
    assert (run.compiled, run.stderr) == (["scale 1"], "")
    assert len(entries(bucket, "some/")) == 1


def test_false_in_a_query_is_false(scale, s3, bucket):
    assert scale.build("cache=s3://kernels/query?anon=false", **s3).stderr == ""
    assert len(entries(bucket, "query/")) == 2


def test_damaged_entries_cost_one_warning_and_are_replaced(scale, tmp_path, s3, bucket):
    cache = "cache=s3://kernels/damaged"
    scale.build(cache, ALL, **s3)
    names = entries(bucket, "damaged/")
    keys = [name.rpartition("/")[2] for name in names]
    data = [bucket.get_object(Bucket="kernels", Key=name)["Body"].read() for name in names]
    code, *rest = unseal(keys[3], data[3])
    for_another_arch = [code[:48] + b"\x30" + code[49:], *rest]
    spoilt = [data[0][:-9], data[0], seal(keys[2], ["no", "entry"]), seal(keys[3], for_another_arch)]
    for name, body in zip(names, spoilt, strict=True):
        bucket.put_object(Bucket="kernels", Key=name, Body=body)
    other = scale.copy(tmp_path / "other")
    run = other.build(cache, ALL, **s3)
    assert len(run.compiled) == 4
    assert_one_warning(run, "damaged")
    assert other.archive().read_bytes() == scale.archive().read_bytes()
    assert [bucket.get_object(Bucket="kernels", Key=name)["Body"].read() for name in names] == data


@pytest.mark.parametrize(
    ("place", "secret", "mode", "words"),
    [
        ("s3://kernels/x", "hunter2", "read-write", "does not accept the credentials: SignatureDoesNotMatch"),
        ("s3://misspelt/x", SECRET_KEY, "read-only", "is not there"),
        (f"s3://{ACCESS_KEY}:hunter2@kernels/x", SECRET_KEY, "read-write", "cache=s3://kernels/x cannot be used"),
        ("s4://user:hunter2@kernels/x", SECRET_KEY, "read-write", "no such protocol"),
    ],
)
def test_a_cache_that_refuses_costs_one_warning(scale, s3_port, bucket, place, secret, mode, words):
    run = scale.build(f"cache={place}", f"cache_mode={mode}", env=s3_variables(s3_port, secret))
    assert run.compiled == ["scale 1", "scale 2"]
    assert_one_warning(run, words)
    assert_no_secrets(scale, run)


@pytest.mark.parametrize("fails", [False, True])
def test_a_request_that_is_inside_openssl_at_the_exit_leaves_the_status_alone(scale, fails):
    needs.module("fsspec")
    scale.append("SConstruct", ENDLESS_REQUEST)
    if fails:
        scale.append("kernels/scale/scale.hip", "#if FACTOR == 2\n#error no\n#endif\n")
    run = scale.scons("cache=endless://x")
    assert run.status == (2 if fails else 0), run.output
    assert "cannot be used" in run.stderr
    assert "Python's handlers have run" in run.stdout
    assert (scale.root / "native.log").read_text() == "buffered by C"


def test_a_refusal_is_not_asked_for_again_by_each_thread(scale, web):
    asked = []
    web.before = lambda request: asked.append(request.path) or time.sleep(1) or 401
    assert_one_warning(scale.build(web.cache, ALL), "does not accept the credentials")
    assert len(asked) == 1


def test_a_connection_that_fails_in_one_thread_spares_the_others(scale, tmp_path):
    needs.module("fsspec")
    scale.append("SConstruct", ONLY_FOR_READERS)
    cache = f"cache=readers://{tmp_path}/cache"
    assert_one_warning(scale.build(cache), "cannot be written to")  # so the next build starts with uploads
    scale.copy(tmp_path / "other").build(f"cache={tmp_path}/cache", ALL)
    assert scale.build(cache, ALL).compiled == []


def test_a_server_that_is_down_costs_one_warning(scale):
    needs.module("s3fs")
    run = scale.build("cache=s3://kernels/x", env=s3_variables(*free_ports(1)))
    assert run.compiled == ["scale 1", "scale 2"]
    assert_one_warning(run, "without it")
    assert_no_secrets(scale, run)


def test_without_the_extra_a_url_costs_one_warning(scale):
    scale.write("site_scons/fsspec.py", "raise ImportError")
    assert_one_warning(scale.build("cache=memory://x"), "`remote` extra")


def test_look_ups_run_side_by_side_at_j1_across_solvers(project, tmp_path, web):
    for name in "abcd":
        project.solver(name, "kernels: [{source: k.hip}]", k_hip=hip(name))
    assert_no_secrets(project, project.build(web.cache))
    all_four = threading.Barrier(4, timeout=60)

    def hold(request):
        if request.path.partition("?")[0] in web.files:
            all_four.wait()

    web.before = hold
    run = project.copy(tmp_path / "other").build(web.cache, "-j1")
    assert (run.compiled, run.stderr) == ([], "")


def test_a_new_checkout_asks_once_for_all_the_scans_of_a_source(scale, tmp_path, web):
    scale.build(web.cache, ALL)
    asked = []
    web.before = lambda request: asked.append((request.command, request.path.partition("?")[0]))
    assert scale.copy(tmp_path / "other").build(web.cache, ALL).compiled == []
    # The first request, for an entry that is never there, opens the session.
    assert sorted(asked[1:]) == sorted(("GET", path) for path in web.files) and len(web.files) == 5


def test_what_could_not_be_sent_is_sent_by_the_next_build(scale, tmp_path, web):
    web.before = lambda request: request.command == "PUT" and 507
    run = scale.build(web.cache)
    assert_one_warning(run, "cannot be written to", "507")
    assert_no_secrets(scale, run)
    web.before = lambda request: None
    assert scale.build(web.cache).report["ran"] == []
    assert len(objects(web)) == 2
    assert "would compile" not in scale.copy(tmp_path / "other").build(web.cache, "-n").stdout
    asked = []
    web.before = asked.append
    scale.build(web.cache)
    assert not asked


@pytest.mark.parametrize("protocol", ["s3", "http"])
def test_a_bucket_that_may_not_be_listed_is_filled_and_read(scale, tmp_path, web, protocol):
    needs.module("s3fs")
    web.missing, web.error = 403, s3_error("AccessDenied")
    cache, env = web.cache if protocol == "http" else "cache=s3://kernels/x", s3_variables(web.server_port)
    assert scale.build(cache, env=env).stderr == ""
    assert len(objects(web)) == 2
    run = scale.copy(tmp_path / "other").build(cache, ALL, "cache_mode=read-only", env=env)
    assert (run.compiled, run.stderr) == (["scale 3", "scale 4"], "")


@pytest.mark.parametrize("code", ["InvalidAccessKeyId", "ExpiredToken"])
def test_credentials_that_s3_does_not_accept_are_no_miss(scale, web, code):
    needs.module("s3fs")
    web.before, web.error = lambda request: 400 if code == "ExpiredToken" else 403, s3_error(code)
    run = scale.build("cache=s3://kernels/x", "cache_mode=read-only", env=s3_variables(web.server_port))
    assert_one_warning(run, "does not accept the credentials", code)
    assert_no_secrets(scale, run)


@pytest.mark.parametrize(
    ("refusals", "mode", "words"),
    [
        ({"GET": 401}, "read-only", "does not accept the credentials"),
        ({"GET": 403}, "read-only", "answered every look-up with HTTP status 403"),
        ({"GET": 403}, "read-write", "takes uploads, but cannot be read"),
        ({"GET": 403, "PUT": 403}, "read-write", "cannot be written to"),
    ],
)
def test_a_lack_of_permission_is_told(scale, web, refusals, mode, words):
    web.before = lambda request: refusals.get(request.command)
    run = scale.build(web.cache, f"cache_mode={mode}")
    assert run.compiled == ["scale 1", "scale 2"]
    assert_one_warning(run, words, "credentials")
    assert_no_secrets(scale, run)


@pytest.mark.parametrize("protocol", ["s3", "http"])
def test_a_busy_server_is_asked_again(scale, tmp_path, web, protocol):
    needs.module("s3fs")
    cache, env = web.cache if protocol == "http" else "cache=s3://kernels/x", s3_variables(web.server_port)
    asked = Counter()

    def busy_every_other_time(request):
        asked[request.command, request.path] += 1
        return asked[request.command, request.path] % 2 and 503

    web.before = busy_every_other_time
    assert scale.build(cache, env=env).stderr == ""
    run = scale.copy(tmp_path / "other").build(cache, env=env)
    assert (run.compiled, run.stderr) == ([], "")


def test_a_server_that_stays_busy_is_given_up(scale, web):
    web.before = lambda request: 503
    run = scale.build(web.cache, "-j1")
    assert run.compiled == ["scale 1", "scale 2"]
    assert_one_warning(run, "503", "without it")


def test_a_failed_build_still_shares_what_it_compiled(scale, web):
    scale.append("kernels/scale/scale.hip", "#if FACTOR == 2\n#error no\n#endif\n")
    scale.scons(web.cache, "-j1").refused("error: no")
    assert len(objects(web)) == 1


def test_a_folder_can_be_read_only_too(scale, tmp_path):
    cache = tmp_path / "cache"
    assert_one_warning(scale.build(f"cache={cache}", "cache_mode=read-only"), "is not there")
    assert not cache.exists()
    scale.build(f"cache=file://{cache}")
    assert scale.copy(tmp_path / "other").build(f"cache={cache}", "cache_mode=read-only").compiled == []


@pytest.mark.parametrize("delay", [0.1, 3600])
def test_patience_is_for_the_whole_build_and_not_for_each_job(tmp_path, monkeypatch, delay):
    class Slow:
        def read(self, key):
            asked.append(key)
            time.sleep(delay)
            raise FileNotFoundError

    monkeypatch.setattr(shared, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(shared, "_PROMPT_SECONDS", 0.01)
    asked, warnings = [], []
    cache = shared.SharedCache(Slow(), Store(str(tmp_path)), warnings.append, read_only=False)
    for number in range(1000):
        assert cache.get(f"{number:064x}", None) is None
        cache.offer(f"{number:064x}") if warnings else None
    cache.flush()
    assert len(asked) <= 6
    assert len(warnings) == 1
    assert "waiting" in warnings[0]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr@et@bucket/path", "s3://bucket/path"),
        ("https://example.org/cache?sig=secret#more", "https://example.org/cache"),
        ("https://example.org/cache?user=a@b&sig=secret", "https://..."),
        ("sftp://me:se?cret@example.org/cache", "sftp://..."),
        ("/mnt/me@work/cache", "/mnt/me@work/cache"),
    ],
)
def test_a_url_is_shown_without_its_credentials(url, shown):
    assert without_secrets(url) == shown


@pytest.mark.parametrize("variable", ["cahce", "cache_mode", "shard"])
def test_a_url_given_to_the_wrong_variable_is_not_echoed(scale, variable):
    assert_no_secrets(scale, scale.scons(f"{variable}=s3://user:hunter2@kernels/x?sig=signature123").refused(variable))
