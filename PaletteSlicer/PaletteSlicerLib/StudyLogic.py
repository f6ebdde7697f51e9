"""Starts a study as a process that outlives Slicer, and follows it through its folder."""

import json
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from palettelab.files import UserError
from palettelab.files.job import STUDY_FILE, Standing, job_slot, read_job, read_standing
from palettelab.files.records import Slot, new_batch
from PaletteSlicerLib.BackendClient import BackendClient, Listener, Message, failure, scratchFolder

TEXTURE = "texture"


@dataclass(frozen=True)
class StudyChoices:
    """What is empty or 0 follows the preset. `arms` are the preset's, or else recipes' names or files."""

    cohort: str = ""
    preset: str = "recipes"
    contrast: str = ""
    arms: list[str] = field(default_factory=list)
    budget: str = ""
    steps: int = 0
    folds: int = 0
    seeds: int = 0
    variants: int = 10


@dataclass(frozen=True)
class StudyRequest:
    """`study` is a study file, or the choices for a new one."""

    folder: Path | None
    study: Path | StudyChoices
    device: str = "auto"
    jobs: int | None = None

    def message(self) -> Message:
        common = {"folder": str(self.folder or ""), "device": self.device, "jobs": self.jobs}
        if isinstance(given := self.study, Path):
            return common | {"file": str(given)}
        if not given.cohort:
            raise UserError(_("Choose a cohort."))
        if given.preset != TEXTURE:
            return common | {"choices": {name: v for name, v in vars(given).items() if name != "variants"}}
        texture = {"cohort": given.cohort, "recipes": given.arms, "variants": given.variants}
        return common | {TEXTURE: texture | {"contrasts": [given.contrast] if given.contrast else []}}


def holdsStudy(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (STUDY_FILE, "study.json", "texture.json"))


def resultsIn(folder: Path) -> Path:
    """The folder itself or, where the command line keeps a study's results below its file, those."""
    if (folder / STUDY_FILE).is_file() and not (folder / "study.json").is_file():
        below = [path.parent for path in folder.glob("*/study.json") if path.parent.name != "status"]
        return below[0] if len(below) == 1 else folder
    return folder


class StudyLogic:
    """Its questions to the worker are asides, so they never drop another tab's work."""

    def __init__(self, client: BackendClient) -> None:
        self.client = client
        self._open: dict[str, object] = {}
        self._children: dict[Slot, subprocess.Popen[bytes]] = {}

    def isWaiting(self, topic: str) -> bool:
        return topic in self._open

    def forget(self, *topics: str) -> None:
        """Their listeners hear no more. A study that has been launched carries on."""
        for topic in topics or list(self._open):
            self._open.pop(topic, None)

    def check(self, cohort: str, listener: Listener) -> None:
        self._ask("check", {"command": "study_check", "cohort": cohort}, listener)

    def results(self, folder: Path, metric: str, listener: Listener) -> None:
        self._ask("results", {"command": "study_results", "folder": str(folder), "metric": metric}, listener)

    def estimate(self, request: StudyRequest, listener: Listener) -> None:
        self._ask("action", {"command": "study_estimate", **self._ofTraining(request)}, listener)

    def export(self, request: StudyRequest, target: Path, cohortThere: str, listener: Listener) -> None:
        places = {"target": str(target), "cohort": cohortThere}
        self._ask("action", {"command": "study_export", **self._ofTraining(request), **places}, listener)

    def prepare(self, request: StudyRequest, listener: Listener) -> None:
        """Checks the study, and writes the file of a new one into its folder."""
        if (folder := request.folder) is None:
            raise UserError(_("Choose an empty or new folder for the study."))
        if self.standing(folder).state == "running":
            raise UserError(_("{folder}: a study is running here already.").format(folder=folder))
        if isinstance(request.study, StudyChoices) and folder.exists() and not holdsStudy(folder):
            names = [path.name for path in folder.iterdir()]
            if any(name != "status" and not name.startswith(".") for name in names):
                text = _("{folder}: already holds files. Choose an empty or new folder for the study.")
                raise UserError(text.format(folder=folder))
        self._ask("action", {"command": "study_prepare", **request.message()}, listener)

    def start(self, request: StudyRequest, listener: Listener) -> None:
        """Starts or resumes. `listener` hears `done` once the study has been launched."""

        def onPrepared(reply: Message) -> None:
            try:
                if reply["event"] == "done":
                    self._launch(request.message())
            except OSError as error:
                reply = failure(error)
            listener(reply)

        self.prepare(request, onPrepared)

    def standing(self, folder: Path) -> Standing:
        # Until it is collected here, a child that has died still looks alive to whoever reads its record.
        for slot, child in list(self._children.items()):
            if child.poll() is not None:
                del self._children[slot]
                job = read_job(slot.folder)
                if job.get("batch") == slot.batch and job.get("step") == "Starting":
                    log = slot.file(".log").read_text("utf-8", errors="replace").strip().splitlines()
                    slot.write(state="failed", message=" ".join([_("It could not be started."), *log[-1:]]))
        return read_standing(folder)

    def _ofTraining(self, request: StudyRequest) -> Message:
        if TEXTURE in (message := request.message()):
            raise UserError(_("A texture study trains nothing, so it has no estimate and needs no cluster."))
        return message

    def _ask(self, topic: str, message: Message, listener: Listener) -> None:
        """Of one topic, only the newest question's answer is passed on."""
        self._open[topic] = scratch = scratchFolder()

        def onReply(reply: Message) -> None:
            scratch.cleanup()
            if self._open.get(topic) is scratch:
                del self._open[topic]
                listener(reply)

        self.client.ask(message | {"scratch": scratch.name}, onReply)

    def _launch(self, message: Message) -> None:
        slot = job_slot(Path(message["folder"]), new_batch())
        job = {**message, "batch": slot.batch}
        if TEXTURE not in job:
            job["study"] = job.get("file") or str(slot.folder / STUDY_FILE)
        process = self.client.interpreter.backendProcess("palettelab.cli.detached")
        variables = process.processEnvironment()
        apart: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
            apart = {"creationflags": flags | subprocess.BELOW_NORMAL_PRIORITY_CLASS}
        slot.file().parent.mkdir(parents=True, exist_ok=True)
        slot.write(state="running", step="Starting", share=0)
        try:
            with slot.file(".log").open("wb") as log:
                self._children[slot] = subprocess.Popen(
                    [process.program(), *process.arguments(), json.dumps(job)],
                    env={name: variables.value(name) for name in variables.keys()},  # noqa: SIM118
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    **apart,
                )
        except OSError:
            slot.file().unlink()
            raise
