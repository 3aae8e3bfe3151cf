"""P(observation | state), as independent blocks whose log-likelihoods add.

Each block has a public class with documented arrays, and a *table*: its layout for compiled code, which only the
block's own subroutines read. `tables` joins the tables of the three.
"""

from tnt_gym.model.emissions.categorical import Categorical
from tnt_gym.model.emissions.faults import Faults
from tnt_gym.model.emissions.gaussian import Gaussian
from tnt_gym.model.emissions.symbols import NoisySymbols

__all__ = ["BLOCKS", "Block", "Categorical", "Faults", "Gaussian", "NoisySymbols"]

Block = Gaussian | NoisySymbols | Categorical
BLOCKS: dict[str, type[Block]] = {"gaussian": Gaussian, "symbols": NoisySymbols, "categorical": Categorical}
"""The blocks, by their names in `POMDP.emissions`."""
