"""Prints the steps per CPU second of statisticalRL's UCRL2 on the tables in an npz file.

`benchmark.py` runs it with another Python, since statisticalRL pins an old NumPy. Only the learner
is theirs: the world is stepped here, more cheaply than their own environments would step it.
"""

import bisect
import random
import sys
import time

import numpy as np
from statisticalrl_learners.MDPs_discrete.UCRL2 import UCRL2

tables, horizon = np.load(sys.argv[1]), int(sys.argv[2])
edges, rewards = tables["transitions"].cumsum(-1)[..., :-1].tolist(), tables["rewards"].tolist()
learner, state, draws = UCRL2(*tables["rewards"].shape, 0.05), 0, random.Random(0)
began = time.process_time()
learner.reset(state)
for _ in range(horizon):
    action = learner.play(state)
    following = bisect.bisect(edges[state][action], draws.random())
    learner.update(state, action, rewards[state][action], following)
    state = following
print(horizon / (time.process_time() - began))
