"""A real Slurm of one node, private to the tests: its own folder, ports and munge, on loopback alone."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

from toy_work import wait_until

CPUS, MEGABYTES, LONGEST_ARRAY = 4, 256_000, 4
_CONFIGURATION = """\
ClusterName=palettelab
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0,bf_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
EnforcePartLimits=ALL
KillWait=1
ReturnToService=2
MaxArraySize={longest_array}
GresTypes=gpu
NodeName={host} NodeAddr={address} CPUs={cpus} RealMemory={megabytes} Gres=gpu:mock:1
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


@dataclass(frozen=True)
class Slurm:
    """Jobs in the partition `urgent` pre-empt those in `main`. The one GPU exists only on paper."""

    folder: Path

    def run(self, *command):
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def queue(self):
        """The state of each job or array element that has not ended."""
        return dict(map(str.split, self.run("squeue", "--array", "-h", "-o", "%i %T").splitlines()))

    def wait(self, seconds=300):
        wait_until(lambda: not self.queue(), seconds)

    def cancel_all(self):
        self.run("scancel", f"--user={getpass.getuser()}")
        self.wait()


def why_not():
    """Why it cannot run here, or None."""
    if missing := [name for name in ("munged", "slurmctld", "slurmd", "sbatch") if not _program(name)]:
        return f"no {missing[0]}; install Debian's slurm-wlm and munge"
    if not find_spec("submitit"):
        return "submitit is not installed"
    # Slurm listens on the address of the host's name, and cannot be given another.
    lines = (line.partition("#")[0].split() for line in Path("/etc/hosts").read_text().splitlines())
    addresses = {words[0] for words in lines if socket.gethostname() in words[1:] and "." in words[0]}
    if len(addresses) != 1 or not min(addresses).startswith("127."):
        return "Slurm would listen beyond loopback; give this host's name a 127.x address in /etc/hosts"
    return None


@contextmanager
def one_node_slurm():
    """Start it, and point this process and its children at it. Its jobs end with it."""
    if reason := why_not():
        raise RuntimeError(reason)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp")))
        _configure(folder)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH_", "SQUEUE_"))}
        environment = inherited | {"SLURM_CONF": str(folder / "slurm.conf")}
        stack.enter_context(mock.patch.dict(os.environ, environment, clear=True))
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{ending}" for option, ending in files.items()]
        stack.enter_context(_daemon(folder, "munged", "--foreground", *options))
        wait_until((folder / "munge.socket").exists, 20)
        stack.enter_context(_daemon(folder, "slurmctld", "-D"))
        wait_until(lambda: "Running as primary" in (folder / "slurmctld.log").read_text(), 20)
        stack.enter_context(_daemon(folder, "slurmd", "-D"))
        slurm = Slurm(folder)
        wait_until(lambda: slurm.run("sinfo", "-h", "-p", "main", "-o", "%T") == "idle", 30)
        stack.callback(slurm.cancel_all)
        yield slurm


def _configure(folder):
    folder.chmod(0o755)  # munged insists that everyone can reach its socket
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = one.getsockname()[1], other.getsockname()[1]
    configuration = _CONFIGURATION.format(
        host=socket.gethostname().partition(".")[0],
        address=socket.gethostbyname(socket.gethostname()),
        user=getpass.getuser(),
        folder=folder,
        ports=ports,
        cpus=CPUS,
        megabytes=MEGABYTES,
        longest_array=LONGEST_ARRAY,
    )
    (folder / "slurm.conf").write_text(configuration)
    (folder / "gres.conf").write_text("Name=gpu Type=mock File=/dev/null\n")


@contextmanager
def _daemon(folder, name, *arguments):
    path = folder / f"{name}.log"
    with (
        path.open("w") as log,
        subprocess.Popen([_program(name), *arguments], stdout=log, stderr=log) as child,
    ):
        try:
            yield
        except Exception as error:
            error.add_note(f"{path.name} ends with:\n{path.read_text()[-1500:]}")
            raise
        finally:
            child.terminate()


def _program(name):
    return shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
