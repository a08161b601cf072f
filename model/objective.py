"""Eq. 1–6 of Zhang, Su, Qi and Yang. Every term is a mean over the batch, so workers' terms add up."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from photo2strokes.data_shards.manifest import Need
from photo2strokes.model.accelerate import on_parallel_streams
from photo2strokes.model.networks import Networks, from_pixels, mean_of
from photo2strokes.model.noise import Noise

if TYPE_CHECKING:
    from photo2strokes.model.recipes import Recipe

IMAGINED_WEIGHT = 8  # of `painted_photo`; at 1 the latent GAN term dominates T_S→I's gradient


def kl_divergence(moments: Tensor) -> Tensor:
    """Returns the KL divergence from a unit Gaussian, averaged over the latent's dimensions."""
    mean, log_variance = moments.chunk(2, 1)
    return 0.5 * (mean.square() + log_variance.exp() - log_variance - 1).mean()


def gan_loss(logits: Tensor, *, called_real: bool) -> Tensor:
    """Returns the loss of Eq. 3 and 4: −log D if the target label is real, and −log(1 − D) if it is fake."""
    return F.softplus(-logits if called_real else logits).mean()


def pull(latents: Tensor, *, towards: Tensor) -> Tensor:
    """Returns an L1 of Eq. 5. The target is detached, or the latents would collapse to one for all inputs."""
    return F.l1_loss(latents, towards.detach())


class Latents:
    """A batch, and what the terms share: each encoder's moments, z_i, z_s, their translations, and z_edges."""

    def __init__(self, nets: Networks, batch: Mapping[str, Tensor], noise: Noise) -> None:
        self.nets, self.batch, self.noise, self.sketches = nets, batch, noise, batch["sketches"]
        self.drawn: Any = on_parallel_streams(lambda: nets.without_gradient(batch, noise), self._encode)[0]

    def _encode(self) -> None:
        nets, batch = self.nets, self.batch
        encodings = {"sketches": lambda: nets.E_S(self.sketches)}
        if "photos" in batch:
            inputs = from_pixels(batch["photos"])
            self.photos = inputs[:, :3]  # without any cue channels
            encodings["photos"] = lambda: nets.E_I(inputs)
        if "edges" in batch:
            encodings["edges"] = torch.no_grad()(lambda: nets.E_S(batch["edges"]))
        self.moments: dict[str, Tensor] = dict(zip(encodings, on_parallel_streams(*encodings.values()), strict=True))
        self.z_s = self._sample(self.moments["sketches"])
        if "photos" not in batch:
            return
        self.z_i = self._sample(self.moments["photos"])
        if "edges" in batch:
            self.z_edges = self._sample(self.moments["edges"])
        self.z_is: Tensor = nets.T_IS(self.z_i)
        self.z_si: Tensor = nets.T_SI(self.z_s)
        self.z_isi: Tensor = nets.T_SI(self.z_is)
        if "synthetic_photos" in batch:
            _ = self.imagined  # computed now, as two terms read it from separate CUDA streams

    @cached_property
    def imagined(self) -> Tensor:
        """The photos generated from the sketches, G_I(T_S→I(E_S(s)))."""
        photos: Tensor = self.nets.G_I(self.z_si)
        return photos

    def drawn_sketches(self) -> Tensor:
        """Returns the sketches G_S(T_I→S(E_I(i)))."""
        return self.nets.generated(self.z_is, self.noise, self.sketches.shape[1])

    def sketch_loss(self, latents: Tensor) -> Tensor:
        return self.nets.sketch_loss(latents, self.sketches, self.noise)

    def painted_loss(self) -> Tensor:
        """Returns the loss of drawing each synthetic photo as its source sketch, summed over a row's photos."""
        photos, sketches = self.batch["synthetic_photos"], self.batch["synthetic_targets"]
        latents = self.nets.translate(from_pixels(photos.flatten(0, 1)))
        return photos.shape[1] * self.nets.sketch_loss(latents, sketches, self.noise)

    def photo_loss(self, latents: Tensor) -> Tensor:
        return F.l1_loss(self.nets.G_I(latents), self.photos)

    def painted_photo_loss(self) -> Tensor:
        """Returns the L1 from a sketch's imagined photo to its synthetic one. Without it, G_I gives line drawings."""
        return F.l1_loss(self.imagined, from_pixels(self.batch["synthetic_photos"][:, 0, ..., :3]))

    def _sample(self, moments: Tensor) -> Tensor:
        mean, log_variance = moments.chunk(2, 1)
        return mean + (0.5 * log_variance).exp() * self.noise.normal(*mean.shape[1:])


@dataclass(frozen=True)
class Weights:
    alpha: float
    lambda_: float
    gamma: float

    def of(self, role: "Role") -> float:
        """Returns a term's weight in Eq. 6: the GAN terms + λ · (reconstruction + α · KL) + γ · Cycle+."""
        return {"gan": 1, "reconstruction": self.lambda_, "kl": self.lambda_ * self.alpha, "cycle": self.gamma}[role]


Role = Literal["gan", "reconstruction", "kl", "cycle"]


@dataclass(frozen=True)
class Term:
    name: str
    role: Role
    trains: str
    """The networks, or parts of them, that its gradient reaches."""
    loss: Callable[[Latents], Tensor]
    needs: tuple[Need, ...] = ("photos",)

    def losses(self, latents: Latents) -> dict[str, Tensor]:
        return {self.name: self.loss(latents)}


@dataclass(frozen=True)
class Adversary:
    """A GAN term. One discriminator pass over the fakes gives both the generators' loss and the discriminator's."""

    name: str
    discriminator: str
    trains: str
    real: Callable[[Latents], Tensor]
    fake: Callable[[Latents], Tensor]
    role: Role = "gan"
    needs: tuple[Need, ...] = ("photos",)

    def losses(self, latents: Latents) -> dict[str, Tensor]:
        network, fakes = latents.nets.get_submodule(self.discriminator), self.fake(latents)
        on_real, on_fake = on_parallel_streams(lambda: network(self.real(latents)), lambda: network(fakes))
        return {
            self.name: gan_loss(on_fake, called_real=True),
            self.discriminator: gan_loss(on_real, called_real=True) + gan_loss(on_fake, called_real=False),
        }


Terms = tuple[Term | Adversary, ...]

VAE_PHOTO: Terms = (  # Eq. 1
    Term("photo_reconstruction", "reconstruction", "E_I G_I", lambda x: x.photo_loss(x.z_i)),
    Term("photo_kl", "kl", "E_I", lambda x: kl_divergence(x.moments["photos"])),
)
VAE_SKETCH: Terms = (  # Eq. 2, with sketch-rnn's KL
    Term("sketch_reconstruction", "reconstruction", "E_S G_S", lambda x: x.sketch_loss(x.z_s), needs=()),
    Term("sketch_kl", "kl", "E_S", lambda x: kl_divergence(x.moments["sketches"]), needs=()),
)
GAN_ON_DATA = (  # Eq. 3
    Adversary("gan_sketch", "D_S", "E_I T_IS G_S", real=lambda x: x.sketches, fake=Latents.drawn_sketches),
    Adversary("gan_photo", "D_I", "E_S T_SI G_I", real=lambda x: x.photos, fake=lambda x: x.imagined),
)
GAN_ON_LATENTS: Terms = (  # Eq. 4
    Adversary("gan_sketch_latent", "D_IS", "E_I T_IS", real=lambda x: x.z_s, fake=lambda x: x.z_is),
    Adversary("gan_photo_latent", "D_SI", "E_S T_SI", real=lambda x: x.z_i, fake=lambda x: x.z_si),
)
CYCLE_PLUS: Terms = (  # Eq. 5
    Term("cycle_edges", "cycle", "E_I T_IS", lambda x: pull(x.z_is, towards=x.z_edges), ("photos", "edges")),
    Term("cycle_photo", "cycle", "E_I T_IS T_SI", lambda x: pull(x.z_isi, towards=x.z_i)),
    Term("cycle_sketch", "cycle", "E_I T_IS T_SI", lambda x: pull(x.nets.T_IS(x.z_isi), towards=x.z_is)),
)
PAINTED = (
    Term("painted", "reconstruction", "E_I T_IS G_S", Latents.painted_loss, ("synthetic_photos",)),
    Term(
        "painted_photo",
        "reconstruction",
        "E_S T_SI G_I",
        lambda x: IMAGINED_WEIGHT * x.painted_photo_loss(),
        ("photos", "synthetic_photos"),
    ),
)

# The supervised baselines' terms, which need a batch's sketches to be paired with its photos.
_PAIRS: tuple[Need, ...] = ("photos", "pairs")
PIX2SEQ: Terms = (
    Term("photo_to_sketch", "reconstruction", "E_I G_S", lambda x: x.sketch_loss(mean_of(x.moments["photos"])), _PAIRS),
)
ACROSS_DOMAINS: Terms = (
    Term("photo_to_sketch", "reconstruction", "E_I G_S", lambda x: x.sketch_loss(x.z_i), _PAIRS),
    Term("sketch_to_photo", "reconstruction", "E_S G_I", lambda x: x.photo_loss(x.z_s), _PAIRS),
)

TERM_GROUPS = {
    "vae": VAE_PHOTO + VAE_SKETCH,
    "gan": GAN_ON_DATA + GAN_ON_LATENTS,
    "edge": CYCLE_PLUS[:1],
    "cycle": CYCLE_PLUS[1:],
    "painted": PAINTED,
    "pix2seq": PIX2SEQ,
    "across_domains": ACROSS_DOMAINS,
}


def terms_of(recipe: "Recipe", *, has_photos: bool = True) -> Terms:
    """Returns a recipe's terms, less those that need photos where the data set has none."""
    own = recipe.family.companion_terms()
    terms = {term.name: term for group in recipe.terms for term in (*TERM_GROUPS[group], *own.get(group, ()))}
    return tuple(term for term in terms.values() if has_photos or "photos" not in term.needs)


@dataclass(frozen=True)
class Objective:
    terms: Terms
    weights: Weights

    @property
    def needs(self) -> set[Need]:
        return {need for term in self.terms for need in term.needs}

    @property
    def parts(self) -> set[str]:
        """The networks, or parts of them, that it trains."""
        discriminators = {term.discriminator for term in self.terms if isinstance(term, Adversary)}
        return discriminators.union(*(term.trains.split() for term in self.terms))

    @property
    def trains(self) -> set[str]:
        return {part.partition(".")[0] for part in self.parts}

    def losses(self, latents: Latents) -> dict[str, Tensor]:
        """Returns every term unweighted, each discriminator's loss, and the generators' and discriminators' totals."""
        branches = on_parallel_streams(*(partial(term.losses, latents) for term in self.terms))
        losses = {name: loss for branch in branches for name, loss in branch.items()}
        losses["generators"] = torch.stack([self.weights.of(t.role) * losses[t.name] for t in self.terms]).sum()
        if adversarial := [losses[term.discriminator] for term in self.terms if isinstance(term, Adversary)]:
            losses["discriminators"] = torch.stack(adversarial).sum()
        return losses
