"""Learn the hidden states of a noisy environment. Importing this package registers its Gymnasium ids."""

from typing import TYPE_CHECKING

import tnt_gym.envs  # noqa: F401
from tnt_gym.lazy import lazy_names

if TYPE_CHECKING:
    from tnt_gym.learners.growing.model import GrowingTNT
    from tnt_gym.learners.lattice.model import SOM, T2HSOM, THSOM, TNT
    from tnt_gym.learners.loading import from_bytes, load
    from tnt_gym.model.pomdp import POMDP
    from tnt_gym.model.recording import Recording
    from tnt_gym.model.steps import SKIP, START, UNLINKED
    from tnt_gym.wrappers.finding import find_wrapper
    from tnt_gym.wrappers.single import TNTObservationWrapper
    from tnt_gym.wrappers.vector import TNTVectorObservationWrapper

__all__ = [
    "POMDP",
    "SKIP",
    "SOM",
    "START",
    "T2HSOM",
    "THSOM",
    "TNT",
    "UNLINKED",
    "GrowingTNT",
    "Recording",
    "TNTObservationWrapper",
    "TNTVectorObservationWrapper",
    "find_wrapper",
    "from_bytes",
    "load",
]

__getattr__ = lazy_names(
    __name__,
    {
        "GrowingTNT": "learners.growing.model",
        **dict.fromkeys(("SOM", "THSOM", "T2HSOM", "TNT"), "learners.lattice.model"),
        **dict.fromkeys(("load", "from_bytes"), "learners.loading"),
        "POMDP": "model.pomdp",
        "Recording": "model.recording",
        **dict.fromkeys(("START", "SKIP", "UNLINKED"), "model.steps"),
        "find_wrapper": "wrappers.finding",
        "TNTObservationWrapper": "wrappers.single",
        "TNTVectorObservationWrapper": "wrappers.vector",
    },
)
