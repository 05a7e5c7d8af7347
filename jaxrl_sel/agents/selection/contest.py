"""What `select` does once it doubts that any model is both Markov and quick to learn.

Evidence alone would then lead it to the finest model, however little that earns. So the models
compete on reward. A model's record is its recent reward per step, and the champion is the model
with the best record. It alternates with two challengers: the favourite, which the evidence prefers,
and a hopeful model, whose record may yet prove better. In each stage the challengers may lose only
so much reward against the champion, their allowance, and then the champion plays alone.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.indexing import add, at
from jaxrl_sel.ops.precision import as_real, real_type

_REFUTED = 50.0  # evidence past which a model is surely not Markov
_NOISE = 2.5  # standard errors by which a record may mislead
_IF_TESTED = 0.1  # the fraction of a tested model's shortfall that counts

# These are in steps' worth of reward.
_PATIENCE = 1500.0  # by how much a stage may miss its models' estimated gains, beyond noise
_LEARNING = 500.0  # what a model may have lost in learning each of its pairs
_LEAST_ALLOWANCE, _EARLY_ALLOWANCE = 400.0, 2e14  # challengers may lose a + b/t² in a stage

_FRACTIONS = np.array([0.25, 0.75, np.inf], np.float32)  # of the allowance, by role
_RECENT = 4  # a record covers about the last quarter of a model's steps
_TRIAL = 128  # the fewest steps that say anything of a model

FAVOURITE, HOPEFUL, BEST = range(3)
"""The roles in which a model may play: the favourite, a hopeful model, or the champion."""


class Contest(NamedTuple):
    """The models' records.

    Attributes:
      steps: The steps in each model's turns.
      reward: The reward in those steps.
      recent: Each model's record: its reward per step in the later of them.
      doubt: Whether the contest has begun. It never ends.
      role: That of the model which is playing.
      shortfall: By how much this stage's turns fell short of their models' estimated gains.
      lost: By how much they fell short of the champion's record, for each role.
    """

    steps: Float[Array, " J"]
    reward: Float[Array, " J"]
    recent: Float[Array, " J"]
    doubt: Bool[Array, ""]
    role: Int[Array, ""]
    shortfall: Float[Array, ""]
    lost: Float[Array, " 3"]

    @classmethod
    def first(cls, n_models: int) -> "Contest":
        zeros, lost = jnp.zeros(n_models, real_type()), jnp.zeros(3, real_type())
        return cls(zeros, zeros, zeros, jnp.bool(False), jnp.int32(FAVOURITE), lost[0], lost)

    @property
    def error(self) -> Float[Array, " J"]:
        """The standard error of each record, for independent rewards of 0 or 1."""
        return jnp.sqrt(_RECENT * (self.recent + 1 / (self.steps + 1)) / (self.steps + 1))

    @property
    def champion(self) -> Int[Array, ""]:
        """The model with the best record, less its standard error."""
        return lax.argmax(self.recent - self.error, 0, np.int32)

    def scored(
        self, model: Array, steps: Array, reward: Array, gain: Array, stage: Array, tested: Array
    ) -> "Contest":
        """The contest after a turn. It begins if the stage has fallen too far short.

        Args:
          model: The model that played.
          steps: The turn's length.
          reward: Its reward.
          gain: The gain of the model's estimated MDP.
          stage: The length of the stage.
          tested: Whether a larger model is plausible too, so that this one is likely to be Markov.
        """
        shortfall = self.shortfall + (gain * steps - reward) * jnp.where(tested, _IF_TESTED, 1)
        excusable = _PATIENCE * gain + 4 * _NOISE * jnp.sqrt(gain * stage)
        window = steps + at(self.steps, model) / _RECENT
        change = (reward - steps * at(self.recent, model)) / jnp.maximum(window, 1)
        return self._replace(
            steps=add(self.steps, steps, model),
            reward=add(self.reward, reward, model),
            recent=add(self.recent, change, model),
            doubt=self.doubt | (shortfall > excusable),
            shortfall=shortfall,
            lost=add(self.lost, at(self.recent, self.champion) * steps - reward, self.role),
        )

    def in_new_stage(self, evidence: Float[Array, " J"]) -> "Contest":
        """The contest with fresh allowances. It begins if the evidence refutes every model."""
        doubt = self.doubt | (evidence > _REFUTED).all()
        return self._replace(doubt=doubt, shortfall=as_real(0), lost=jnp.zeros(3, real_type()))

    def next_turn(
        self, favourite: Array, credit: Array, n_pairs: Array, t: Array
    ) -> tuple["Contest", Array, Array]:
        """Decides the next turn.

        Args:
          favourite: The model whose turn it is by the evidence.
          credit: The steps that it was allotted.
          n_pairs: Each model's number of state-action pairs.
          t: The steps so far.

        Returns:
          The contest, the model that plays, and a limit on its steps.
        """
        champion = self.champion
        best = at(self.recent, champion)
        hopes = self.recent + _NOISE * self.error + best * _LEARNING * n_pairs / (self.steps + 1)
        hopeful = (hopes >= best) & (jnp.arange(len(hopes), dtype=np.int32) != champion)
        # Of the hopeful models, the one that has cost least goes first. No step is quite free.
        costs = jnp.where(hopeful, 1.01 * best * self.steps - self.reward, np.inf)
        models = jnp.stack([favourite, lax.argmin(costs, 0, np.int32), champion])

        allowance = _LEAST_ALLOWANCE + _EARLY_ALLOWANCE / as_real(t + 1) ** 2
        left = _FRACTIONS * allowance - self.lost / (best + 1e-6)
        role = jnp.where((self.role == BEST) & (left[HOPEFUL] > 0) & hopeful.any(), HOPEFUL, BEST)
        role = jnp.where(
            (role == BEST) & (self.role != FAVOURITE) & (left[FAVOURITE] > 0), FAVOURITE, role
        )
        role = jnp.where(self.doubt, role, FAVOURITE).astype(np.int32)
        model = at(models, role)
        length = jnp.maximum(_TRIAL, jnp.minimum(at(self.steps, model), at(left, role)))
        return self._replace(role=role), model, jnp.where(self.doubt, length, credit)
