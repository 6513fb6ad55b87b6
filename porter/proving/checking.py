"""In the port's process: verifying the models that its script has built, against the original's recordings."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from porter.checkpoint import CheckpointResult
from porter.errors import PorterError
from porter.mapping import Table
from porter.proving.recording import CalledPart, LearnedModel, unwrapped
from porter.replay.session import Session
from porter.runtime.exchange import read_record, write_record
from porter.runtime.failures import describe_failure
from porter.runtime.layers import layers_by_path
from porter.runtime.pairing.slots import unescaped
from porter.runtime.paths import join, names_in
from porter.runtime.sites import noting_sites
from porter.runtime.tensors import Layer
from porter.runtime.watching import Monitor
from porter.verify import VerifyResult
from porter.verify.jobs import RecordedReference, VerifyJob
from porter.verify.port import PortSpec
from porter.verify.tolerance import Tolerances


@dataclass
class ModelProof:
    """One model, or one part that the script calls itself."""

    title: str
    verification: VerifyResult | None = None
    problem: str = ""  # why it is not verified
    is_ports_fault: bool = False

    @property
    def ok(self) -> bool:
        return self.verification.ok if self.verification else not self.is_ports_fault


class ModelChecker:
    """An observer of the port. It writes each result as it comes, since a layer may kill the process."""

    def __init__(self, folder: Path, table: Table, models: list[LearnedModel]) -> None:
        self._folder, self._table, self._models = folder, table, models

    def proof_of(self, part: CalledPart) -> ModelProof | None:
        """In porter's own process, after the run."""
        proof: ModelProof | None = read_record(self._folder / f"{part.recording.name}.proof")
        return proof

    def account_of(self, model: LearnedModel) -> CheckpointResult | None:
        return read_record(self._folder / f"{model.checkpoint.name}.account") or model.account

    def start(self, session: Session) -> None:
        self._folder.mkdir()
        self._watching = ExitStack()
        self._sites = self._watching.enter_context(noting_sites(session.state.adapter.layer_class))

    def finish(self, session: Session, monitor: Monitor) -> None:
        self._watching.close()
        session.state.adapter.end_recording()
        built = session.weights.models()
        for learned in self._models:
            if learned.label not in built:
                continue
            monitor.begin("port", "converting weights")
            cell = unwrapped(built[learned.label])
            self._convert_weights(learned, cell)
            for part in learned.parts:
                if not part.problem:
                    proof = self._verify(learned, part, cell, monitor)
                    write_record(self._folder / f"{part.recording.name}.proof", proof)

    def _convert_weights(self, learned: LearnedModel, cell: Layer) -> None:
        """The Cell is a better guide than the Module was."""
        try:
            learned.convert_weights(cell, self._table)
        except PorterError:  # the Module's checkpoint stays, and verification names the layer that it does not fit
            return
        write_record(self._folder / f"{learned.checkpoint.name}.account", learned.account)

    def _verify(self, learned: LearnedModel, part: CalledPart, cell: Layer, monitor: Monitor) -> ModelProof:
        layer = self._layer_at(part.path, cell)
        if layer is None:
            return ModelProof(part.title, problem="The port's model has no such layer.", is_ports_fault=True)
        # A whole model loads the file that the user gets, so that the comparison proves that too.
        file = learned.checkpoint if learned.account and not part.path else None
        spec = PortSpec(layer, None, file, bool(file), {}, Tolerances(None, 0.0, {}), self._table, self._sites)
        try:
            return ModelProof(part.title, VerifyJob(RecordedReference(part.recording, None), spec, None).run(monitor))
        except PorterError as error:
            return ModelProof(part.title, problem=error.cause, is_ports_fault=True)
        except Exception as error:
            return ModelProof(part.title, problem=f"Verifying raised {describe_failure(error)}", is_ports_fault=True)

    def _layer_at(self, path: str, cell: Layer) -> Layer | None:
        for own_path, layer in layers_by_path(cell).items():
            if path == join(*(unescaped(name, self._table.reserved_names) for name in names_in(own_path))):
                return layer
        return None
