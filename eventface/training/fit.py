"""Fitting networks side by side, mostly on what they get wrong."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from eventface.core.progress import Progress, silent
from eventface.training.mining import BACKGROUND_IOU, FACE_IOU
from eventface.training.networks import Convolution
from eventface.training.pool import Drawn, Pool, candidates_of, overlap
from eventface.training.resume import SavedState
from eventface.training.shards import count_shards
from eventface.training.views import Batch

FACE_SHARE = 7 / 16
"""Of a batch."""
ADAM_RATE, MUON_RATE, WEIGHT_DECAY = 0.004, 0.015, 0.03
WARM_UP_SHARE = 0.02
BOX_TOLERANCE = 0.3
"""Beyond this, the error of a box counts in proportion and not squared."""
TEMPERATURE, TAUGHT_SHARE = 2.0, 0.6
"""A student's loss is this much its teacher's softened verdict, and for the rest the label."""
FACE_RAISE = 3.0
"""Above their anchor's logits. One level for all would lower clear faces, and pass noise."""
NEW_DATA_SHARE = 0.8
"""Of the steps. Examples keep coming during these, so that staging can run alongside."""
STEPS_PER_REFRESH, STEPS_PER_CHECKPOINT = 50, 500

View = Callable[[Batch], Tensor]


class Anchor(NamedTuple):
    """A network as it was. One that goes on from it raises faces, and keeps all else as it is."""

    network: nn.Module
    false_alarm: float
    """The logit to which background that scores higher is brought down."""


class Learner(NamedTuple):
    network: nn.Module
    view: View
    weight: float = 0.0
    """How much its errors count, when examples are drawn."""
    teacher: nn.Module | None = None
    """The network of an earlier learner in the list."""
    part: tuple[slice, ...] = ()
    """Of the view's patches, if it does not see them whole."""
    anchor: Anchor | None = None

    def outputs(self, patches: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=patches.is_cuda):
            return self.network(patches).float()


class Plan(NamedTuple):
    scenes: int
    steps: int
    batch: int
    teacher: bool = False
    rate: float = 1.0
    """It scales the usual learning rates."""
    progress: Progress = silent
    saved: SavedState | None = None


class Fit:
    def __init__(self, learners: Sequence[Learner], pool: Pool, plan: Plan) -> None:
        self._learners, self._pool, self._plan, self._done = learners, pool, plan, 0
        self._faces = round(plan.batch * FACE_SHARE)
        self._backgrounds = plan.batch - self._faces
        self._networks = nn.ModuleList(learner.network for learner in learners).to(pool.device)
        for anchor in filter(None, (learner.anchor for learner in learners)):
            anchor.network.to(pool.device).requires_grad_(False)
        self._optimisers = _optimisers(self._networks, plan.rate)
        self._schedules = [
            torch.optim.lr_scheduler.LambdaLR(optimiser, self._rate_share)
            for optimiser in self._optimisers
        ]
        self._stateful: list[Any] = [self._networks, *self._optimisers, *self._schedules]
        if state := plan.saved and plan.saved.load():
            self._done = state["steps"]
            for part, values in zip(self._stateful, state["parts"], strict=True):
                part.load_state_dict(values)

    def run[Shard](
        self, shards: Iterable[Shard], take_in: Callable[[int, Shard], None]
    ) -> Iterator[None]:
        """Take in the shards one by one, between steps. It yields at checkpoints and the end."""
        steps, count = self._plan.steps, count_shards(self._plan.scenes)
        for number, shard in enumerate(shards if self._done < steps else ()):
            self._networks.eval()
            with torch.no_grad():
                take_in(number, shard)
            self._networks.train()
            share = NEW_DATA_SHARE * (number + 1) / count if number + 1 < count else 1
            for step in range(round(share * steps) - self._done):
                if step % STEPS_PER_REFRESH == 0:
                    self._pool.refresh()
                if not self._pool.has_faces:
                    break
                self._step()
                self._plan.progress("Fitting layers", self._done, steps)
                if self._done % STEPS_PER_CHECKPOINT == 0 and self._done < steps:
                    self._save()
                    yield
        self._save()
        yield

    def _save(self) -> None:
        if self._plan.saved:
            parts = [part.state_dict() for part in self._stateful]
            self._plan.saved.save({"steps": self._done, "parts": parts})

    def _rate_share(self, step: int) -> float:
        share = (step + 0.5) / self._plan.steps
        return max(min(share / WARM_UP_SHARE, 1 - share), 0)

    def _step(self) -> None:
        drawn = self._pool.draw(self._faces, self._backgrounds)
        views = dict.fromkeys(learner.view for learner in self._learners)
        patches = {view: view(drawn.batch) for view in views}
        targets, scores = _Targets.of(drawn), drawn.boxes.new_zeros(self._plan.batch)
        verdicts: dict[nn.Module | None, Tensor] = {}
        for learner in self._learners:
            shown = patches[learner.view][learner.part]
            outputs = learner.outputs(shown)[:, :, 0, 0]
            if learner.anchor:
                loss = targets.anchored_loss(outputs[:, 0], learner.anchor, shown)
            else:
                loss = targets.loss(outputs[:, 0], verdicts.get(learner.teacher))
            (loss + targets.box_loss(outputs[:, 1:])).backward()
            verdicts[learner.network] = outputs[:, 0].detach()
            scores += learner.weight * outputs[:, 0].detach().sigmoid()
        self._pool.rescore(drawn, scores, drawn.batch.decode(outputs[:, 1:].detach()))
        for optimiser, schedule in zip(self._optimisers, self._schedules, strict=True):
            with _InFloats() if self._pool.device.type == "cpu" else nullcontext():
                optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        self._done += 1


class _Targets(NamedTuple):
    is_face: Tensor
    is_scored: Tensor
    """A candidate that has strayed far from its face is neither that nor background."""
    boxes: Tensor
    is_boxed: Tensor

    @classmethod
    def of(cls, drawn: Drawn) -> _Targets:
        (_, candidates, stretch), faces = drawn.batch, len(drawn.boxes)
        overlaps = overlap(candidates[:faces], candidates_of(drawn.boxes))
        padding = (0, len(candidates) - faces)
        return cls(
            functional.pad(torch.ones_like(overlaps), padding),
            functional.pad((overlaps >= FACE_IOU).float(), padding, value=1),
            drawn.batch._replace(candidates=candidates[:faces], stretch=stretch[:faces]).encode(
                drawn.boxes
            ),
            overlaps[:, None] >= BACKGROUND_IOU,
        )

    def loss(self, logits: Tensor, taught: Tensor | None) -> Tensor:
        cross_entropy = functional.binary_cross_entropy_with_logits
        loss = cross_entropy(logits, self.is_face, self.is_scored)
        if taught is None:
            return loss
        soft = cross_entropy(logits / TEMPERATURE, (taught / TEMPERATURE).sigmoid())
        return torch.lerp(loss, TEMPERATURE**2 * soft, TAUGHT_SHARE)

    def anchored_loss(self, logits: Tensor, anchor: Anchor, patches: Tensor) -> Tensor:
        """Cross-entropy would sharpen the border round a few easy faces, and lose the hard ones."""
        before = anchor.network(patches)[:, 0, 0, 0]
        raised, held = before + FACE_RAISE * self.is_scored, before.clamp(max=anchor.false_alarm)
        return functional.huber_loss(logits, torch.where(self.is_face > 0, raised, held))

    def box_loss(self, boxes: Tensor) -> Tensor:
        errors = functional.huber_loss(boxes[: len(self.boxes)], self.boxes, "none", BOX_TOLERANCE)
        return (errors * self.is_boxed).sum() / len(boxes)


def _optimisers(networks: nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    """Muon needs few steps. It is for the filters that a normalisation follows."""
    hidden = [m.weight for m in networks.modules() if isinstance(m, Convolution) and m.norm]
    by_muon = set(hidden)
    rest = [values for values in networks.parameters() if values not in by_muon]
    adam = torch.optim.AdamW(rest, rate * ADAM_RATE, (0.9, 0.99), weight_decay=0.01, fused=True)
    return [adam, torch.optim.Muon(hidden, rate * MUON_RATE, WEIGHT_DECAY)] if hidden else [adam]


class _InFloats(torch.overrides.TorchFunctionMode):
    """Muon asks for bfloat16, in which most CPUs multiply a dozen times more slowly."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if kwargs and kwargs.get("dtype") is torch.bfloat16:
            kwargs = kwargs | {"dtype": torch.float32}
        return function(*args, **kwargs or {})
