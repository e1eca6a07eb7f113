"""Ray. Every test that opens a socket reruns itself in namespaces of its own, with only loopback.

Starting Ray takes seconds, so each of those tests takes one Ray through several trials.
"""

import contextlib
import functools
import importlib.util
import inspect
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from fitting import trials_of

import discover
from discover.evaluators.preparation.survey import survey
from discover.evaluators.series.scorer import SeriesScorer
from discover.extend.extensions import load_extensions
from discover.grammar.language import BUILT_IN, Language
from discover.grammar.program import Program, Role, Slot, Term
from discover.search.attempt import attempt
from discover.search.execute import link
from discover.search.execute.cluster import CRASHES, RayExecutor
from discover.search.execute.executors import HANGS, Threads
from discover.search.execute.link import private_environment
from discover.search.execute.relay import Pulse, Work
from discover.search.execute.worker import pack_scorer
from discover.search.records import Proposal
from discover.search_run import SearchRun
from discover.worlds.oscillator import Oscillator

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")

ROOT = Path(__file__).parents[3]
DATA = Oscillator(damping=0.3).observe(0, samples=200, show_drive=False)
SPRING = Program((Slot(Role.POSITION),), (Term("spring", (0,)), Term("sensor_noise", (0,))))
# The second address stands for the machine's own on its network, which Ray would rather use.
NETWORK = "ip link set lo up && ip address add 192.0.2.1/32 dev lo"
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]

SOUND = """
from discover.plugin import port

def cube(v):
    return v**3

@port()
def cubic_loss(constants, q):
    return cube(q.v)
"""
FAULTY = """
import ctypes, os, signal, time
from discover.plugin import port

@port()
def raising(constants, q):
    raise RuntimeError("no such loss")

@port()
def sleeping(constants, q):
    time.sleep(1e6)

@port()
def unlucky(constants, q):
    if os.path.exists(MARKER):
        os.remove(MARKER)
        os.kill(os.getpid(), signal.SIGKILL)
    return q.v

@port()
def fatal(constants, q):
    if os.path.exists(MARKER):
        os.remove(MARKER)
        ctypes.PyDLL(None).sleep(1_000_000)  # holds the GIL
    os._exit(1)
"""


def isolated(test):
    @functools.wraps(test)
    def rerun(**fixtures):
        if os.environ.get("DISCOVER_ISOLATED"):
            return test(**fixtures)
        probe = [*UNSHARE, "sh", "-c", NETWORK]
        if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
            pytest.skip("this user may not make a network namespace with `unshare` and `ip`")
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        command += [f"{inspect.getfile(test)}::{test.__name__}"]
        inner = subprocess.run(
            [*UNSHARE, "sh", "-c", f'{NETWORK} && "$@"; exit $?', "sh", *command],
            cwd=ROOT, env={**os.environ, "DISCOVER_ISOLATED": "1"},
            capture_output=True, text=True, timeout=600,
        )  # fmt: skip
        assert inner.returncode == 0, inner.stdout + inner.stderr
        return None

    return needs_ray(rerun)


def others():
    """The live processes of this namespace, other than its shell and the test."""
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            if status.read_text().rpartition(")")[2].split()[0] != "Z":
                found.append(int(status.parent.name))
        except OSError:
            continue
    return sorted(set(found) - {1, os.getpid()})


def listeners():
    table = subprocess.run(["ss", "-Htuln"], capture_output=True, text=True, check=True).stdout
    return [line.split()[4].rpartition(":") for line in table.splitlines()]


def attempts_to_leave():
    """The namespace has no route, and the kernel counts each connection that wanted one."""
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(counts[names.index("OutNoRoutes")])


def until(condition):
    for _ in range(2400):
        if condition():
            return True
        time.sleep(0.05)
    return False


def trials(study):
    return sorted(
        (index, t.round, t.scored.program, t.scored.total_nats, tuple(t.scored.fit.values.items()))
        for index, stage in enumerate(study.result.store.stages())
        for t in stage.trials
    )


def scorer_with(*plugins):
    language = Language(1, 0, (*BUILT_IN, *load_extensions(plugins).modules))
    return SeriesScorer(language, DATA, survey(language, DATA))


def edits(scorer, *names):
    seed = Proposal(SPRING, hints=({"spring(0)/k": 2.25},))
    parent = attempt(scorer, seed, 0, math.inf, lambda: True).scored
    proposals = [Proposal(SPRING.edited(add=[Term(name, (0,))]), parent) for name in names]
    return scorer, proposals


def results(executor, work):
    found = {t.scored.program: t.scored for t in trials_of(executor, *work)}
    return [(found[p.program].equations, found[p.program].fit) for p in work[1]]


@isolated
def test_a_local_ray_is_private_and_survives_its_candidates(tmp_path):
    marker, faulty = tmp_path / "marker", tmp_path / "faulty.py"
    faulty.write_text(f"MARKER = {str(marker)!r}\n{FAULTY}")
    (tmp_path / "losses.py").write_text(SOUND)
    sys.path.append(str(tmp_path))
    scorer = scorer_with("losses", faulty)
    for path in tmp_path.glob("*.py"):  # as on a node that never had them
        path.unlink()

    with RayExecutor("local", 1, ["losses"], patience_seconds=0.5) as ray:
        work = edits(scorer, "viscous", "cubic_loss", "raising", "sleeping", "unlucky", "drag")
        expected = results(Threads(1, 0.5), work)
        assert "no such loss" in expected[2][1].failure
        assert expected[3][1].failure == HANGS
        marker.touch()
        assert results(ray, work) == expected
        assert ray.retries == 1

        marker.touch()
        work = edits(scorer, "fatal", "viscous")
        assert [fit.failure for _, fit in results(ray, work)] == [CRASHES, ""]
        assert [fit.failure for _, fit in results(ray, work)] == [CRASHES, ""]
        assert ray.retries == 4

        work, done = edits(scorer, "viscous"), []
        for trial in trials_of(ray, scorer, work[1] * 500, lambda: not done):
            done.append(trial)
        assert 0 < len(done) < 500
        assert results(ray, work) == expected[:1]

        assert {host for host, _, _ in listeners()} <= {"127.0.0.1", "[::ffff:127.0.0.1]", "[::1]"}
        (port,) = [
            line.split()[3].rpartition(":")[2]
            for line in subprocess.getoutput("ss -Htlnp").splitlines()
            if "gcs_server" in line
        ]
        stranger = subprocess.run(
            [sys.executable, "-c", f"import ray; ray._raylet.GcsClient('127.0.0.1:{port}')"],
            env=private_environment(tmp_path), capture_output=True, text=True,
        )  # fmt: skip
        assert "AuthenticationError" in stranger.stderr
    assert not others()
    assert attempts_to_leave() == 0


@isolated
def test_a_lost_cluster_is_one_line_and_the_study_resumes(tmp_path, monkeypatch):
    from benchmarks.parts.loopback import cluster

    impatient = functools.partial(RayExecutor, silence_seconds=5)
    monkeypatch.setattr("discover.search.execute.cluster.RayExecutor", impatient)
    path, options = tmp_path / "a.study", {"alarms": False, "budget": "inf"}
    with cluster() as nodes:
        end = functools.cache(nodes.end)

        def progress(count, law):
            if path.exists() and count > 25:
                end()

        with pytest.raises(discover.DiscoverError, match="`discover resume` goes on") as lost:
            discover.run(DATA, out=path, ray=nodes.address, progress=progress, **options)
    assert "\n" not in str(lost.value)
    assert not others()
    assert attempts_to_leave() == 0
    study = discover.load(path)
    assert study.status == "interrupted"
    assert trials(study.resume(**options)) == trials(discover.run(DATA, **options))


@pytest.fixture
def searching(tmp_path):
    """Starts a command that resumes a study on a local Ray, and returns once a fit is stuck."""

    def start():
        path, marker, plugin = tmp_path / "a.study", tmp_path / "marker", tmp_path / "slow.py"
        discover.run(DATA, out=path, rounds=1, alarms=False)
        plugin.write_text(
            "import time\nfrom discover.plugin import port\n@port()\ndef slow(constants, q):\n"
            f"    open({str(marker)!r}, 'w').close()\n    time.sleep(1e6)\n"
        )
        command = [sys.executable, "-m", "discover", "resume", path, "--plugin", plugin]
        search = subprocess.Popen(
            [*command, "--ray", "local", "--workers", "1", "--no-alarms"],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )  # fmt: skip
        assert until(lambda: marker.exists() or search.poll() is not None)
        assert marker.exists(), search.communicate()
        return search

    return start


@isolated
def test_ctrl_c_keeps_the_answer_and_leaves_nothing_running(searching, tmp_path):
    search = searching()
    os.killpg(search.pid, signal.SIGINT)
    assert search.communicate()[1] == ""
    assert search.returncode == 0
    assert not others()
    assert discover.load(tmp_path / "a.study").status == "interrupted"


@isolated
def test_a_killed_search_leaves_nothing_running(searching):
    search = searching()
    search.kill()
    search.communicate()
    assert until(lambda: not others())


@isolated
def test_a_dead_address_and_a_plug_in_that_cannot_travel_are_one_line_each(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "_HEAD_SECONDS", 1.0)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(discover.DiscoverError, match=f"no Ray cluster answers at {address}"):
            discover.run(DATA, ray=address)

    plugin = tmp_path / "locked.py"
    plugin.write_text(
        "import threading\nfrom discover.plugin import port\nLOCK = threading.Lock()\n"
        "@port()\ndef locked(constants, q):\n    with LOCK:\n        return q.v\n"
    )
    with pytest.raises(discover.DiscoverError, match="cannot be sent to Ray workers"):
        pack_scorer(scorer_with(plugin), [])


@needs_ray
@pytest.mark.parametrize("where", ["", "locale", "head:port", ":6379", "ray://head:10001"])
def test_a_malformed_address_is_one_line(where):
    with pytest.raises(discover.DiscoverError, match="--ray takes local, auto or"):
        discover.run(DATA, ray=where)


def test_a_missing_ray_is_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(discover.DiscoverError, match="pip install ray"):
        discover.run(DATA, ray="local")


def test_a_head_that_starts_late_is_waited_for(monkeypatch):
    with socket.socket() as head:
        head.bind(("127.0.0.1", 0))
        refusals = []

        def wait(seconds):
            refusals.append(seconds)
            if len(refusals) == 3:
                head.listen()

        monkeypatch.setattr(link.time, "sleep", wait)
        link._knock(*head.getsockname())
    assert len(refusals) == 3


@needs_ray
@pytest.mark.parametrize("where", ["local", "auto"])
def test_the_uv_hook_is_off(monkeypatch, where):
    def refuse(*_, env, **options):
        raise OSError(f"hook {env['RAY_ENABLE_UV_RUN_RUNTIME_ENV']}")

    monkeypatch.setattr(link.subprocess, "Popen", refuse)
    with pytest.raises(discover.DiscoverError, match="hook 0"), link.linked(where, 1):
        pass


@needs_ray
def test_workers_bounds_the_fits_on_a_cluster(monkeypatch):
    orders = []

    class Silent(contextlib.nullcontext):
        def __init__(self, where, workers):
            super().__init__(self)
            self.connection = self

        send = staticmethod(orders.append)

        def receive(self, seconds):
            orders.append(None)
            return Pulse(64)

    monkeypatch.setattr("discover.search.execute.cluster.linked", Silent)
    work = edits(scorer_with(), *["viscous"] * 100)
    with contextlib.ExitStack() as stack:
        executor = SearchRun.of(1, workers=3, ray="auto")._executor(stack)
        assert not list(trials_of(executor, *work, lambda: orders.count(None) < 3))
    assert sum(isinstance(order, Work) for order in orders) == 3
