"""What `select` does once it doubts that any model is both Markov and quick to learn.

Evidence alone would then lead it to the finest model, however little that earns. So the models
compete on reward. The best record takes turns with two kinds of challenger, until those have
lost their allowance for the stage.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.indexing import add, at

_REFUTED = 50.0  # evidence past which a model is surely not Markov
_NOISE = 2.5  # standard errors by which a record may mislead
_IF_TESTED = 0.1  # the share of a tested model's shortfall that counts

# These are in steps' worth of reward.
_PATIENCE = 1500.0  # by how much a stage may miss its models' own gains, noise apart
_LEARNING = 500.0  # what a model may have lost in learning each of its pairs
_LEAST_ALLOWANCE, _EARLY_ALLOWANCE = 400.0, 2e14  # challengers may lose a + b/t² in a stage

_SHARES = np.array([0.25, 0.75, np.inf], np.float32)  # of the allowance, by role
_RECENT = 4  # a record covers about the last quarter of a model's steps
_TRIAL = 128  # the fewest steps that say anything of a model

FAVOURITE, HOPEFUL, BEST = range(3)
"""Who has a turn: the model that the evidence favours, one that may yet be best, or the best."""


class Contest(NamedTuple):
    """The models' records.

    Attributes:
      steps: [J] in each model's turns.
      earned: [J] the reward in those.
      recent: [J] the reward per step in the later of them.
      doubt: whether the contest is on. It never ends.
      role: whose the present turn is.
      shortfall: by how much this stage's turns fell short of their models' own gains.
      lost: [3] by how much they fell short of the best record, by role.
    """

    steps: Array
    earned: Array
    recent: Array
    doubt: Array
    role: Array
    shortfall: Array
    lost: Array

    @classmethod
    def first(cls, n_models: int) -> "Contest":
        zeros, lost = jnp.zeros(n_models, np.float32), jnp.zeros(3, np.float32)
        return cls(zeros, zeros, zeros, jnp.bool(False), jnp.int32(FAVOURITE), lost[0], lost)

    @property
    def error(self) -> Array:
        """[J] the standard error of each record, for independent rewards of 0 or 1."""
        return jnp.sqrt(_RECENT * (self.recent + 1 / (self.steps + 1)) / (self.steps + 1))

    @property
    def champion(self) -> Array:
        return lax.argmax(self.recent - self.error, 0, np.int32)

    def scored(
        self, model: Array, steps: Array, earned: Array, gain: Array, stage: Array, tested: Array
    ) -> "Contest":
        """After a turn.

        Args:
          model: whose it was.
          steps: its length.
          earned: its reward.
          gain: what the model's own MDP promised a step.
          stage: the length of the stage.
          tested: whether the model has stood up to a larger one, and so is likely to be Markov.
        """
        shortfall = self.shortfall + (gain * steps - earned) * jnp.where(tested, _IF_TESTED, 1)
        excusable = _PATIENCE * gain + 4 * _NOISE * jnp.sqrt(gain * stage)
        window = steps + at(self.steps, model) / _RECENT
        change = (earned - steps * at(self.recent, model)) / jnp.maximum(window, 1)
        return self._replace(
            steps=add(self.steps, steps, model),
            earned=add(self.earned, earned, model),
            recent=add(self.recent, change, model),
            doubt=self.doubt | (shortfall > excusable),
            shortfall=shortfall,
            lost=add(self.lost, at(self.recent, self.champion) * steps - earned, self.role),
        )

    def in_new_stage(self, evidence: Array) -> "Contest":
        doubt = self.doubt | (evidence > _REFUTED).all()
        return self._replace(doubt=doubt, shortfall=jnp.float32(0), lost=jnp.zeros(3, np.float32))

    def next_turn(
        self, favourite: Array, owed: Array, n_pairs: Array, t: Array
    ) -> tuple["Contest", Array, Array]:
        """Give out the next turn.

        Args:
          favourite: the model whose turn it is by the evidence.
          owed: the steps that it is owed.
          n_pairs: [J] the models' sizes.
          t: the time.

        Returns:
          The contest, the model that plays, and the most steps that it may have.
        """
        champion = self.champion
        best = at(self.recent, champion)
        hopes = self.recent + _NOISE * self.error + best * _LEARNING * n_pairs / (self.steps + 1)
        hopeful = (hopes >= best) & (jnp.arange(len(hopes), dtype=np.int32) != champion)
        # Of the hopeful models, the one that has cost least goes first. No step is quite free.
        costs = jnp.where(hopeful, 1.01 * best * self.steps - self.earned, np.inf)
        models = jnp.stack([favourite, lax.argmin(costs, 0, np.int32), champion])

        allowance = _LEAST_ALLOWANCE + _EARLY_ALLOWANCE / jnp.float32(t + 1) ** 2
        left = _SHARES * allowance - self.lost / (best + 1e-6)
        role = jnp.where((self.role == BEST) & (left[HOPEFUL] > 0) & hopeful.any(), HOPEFUL, BEST)
        role = jnp.where(
            (role == BEST) & (self.role != FAVOURITE) & (left[FAVOURITE] > 0), FAVOURITE, role
        )
        role = jnp.where(self.doubt, role, FAVOURITE).astype(np.int32)
        model = at(models, role)
        length = jnp.maximum(_TRIAL, jnp.minimum(at(self.steps, model), at(left, role)))
        return self._replace(role=role), model, jnp.where(self.doubt, length, owed)
