"""Keep the model in step with the labels: its counts, and the parameters that follow from them."""

from typing import Any

from tnt_gym._compiled.kernels import COMPACT, kernel
from tnt_gym._compiled.subroutines import inline, subroutine
from tnt_gym.arrays import FloatArray, int64
from tnt_gym.learners.growing.replay import label_after, label_before, row_at, step_at
from tnt_gym.learners.growing.sampler import Sampler, count_numbers
from tnt_gym.learners.growing.settings import SETTINGS
from tnt_gym.model.emissions import frequencies
from tnt_gym.model.emissions.gaussian import centre_of, place, whiten
from tnt_gym.model.emissions.symbols import IMPOSSIBLE, whole_symbol
from tnt_gym.model.emissions.tables import lacks_values
from tnt_gym.model.steps import START
from tnt_gym.model.transitions import Transitions, add_transition, row_of


@subroutine
def refresh_emission(sampler: Sampler, slot: int) -> None:
    """Centre a node on the mean of its visits."""
    node, emissions = sampler.net.nodes[slot], sampler.net.emissions
    if not node.live:
        emissions.offsets[slot] = IMPOSSIBLE
        return
    centre, visits = centre_of(emissions.gaussian, slot), max(node.visits, 1.0)
    if node.visits > 0.0:
        whiten(emissions.gaussian, sampler.sums[slot], 1.0 / visits, centre)
    emissions.offsets[slot] = place(emissions.gaussian, slot, centre, visits)


@kernel(**COMPACT)
def refresh_emissions(sampler: Sampler) -> None:
    for slot in range(sampler.net.n_slots):
        refresh_emission(sampler, slot)


@inline
def count_step(table: Transitions, step: Any, source: int, target: int, sign: float) -> None:
    """Count the transition into `step`, or with a negative sign take that count back."""
    if source >= 0 and target >= 0:
        add_transition(table, source, int64(step.action), target, (sign, sign * step.reward, sign * step.ended))


@subroutine
def relabel(sampler: Sampler, time: int, new_slot: int) -> None:
    """Move a step, with its observation and its two transitions, to another node."""
    net, replay = sampler.net, sampler.replay
    step, row, before, after = (
        step_at(replay, time),
        row_at(replay, time),
        label_before(replay, time),
        label_after(replay, time),
    )
    slot, sign = int64(step.slot), -1.0
    for _ in range(2):
        if slot >= 0:
            count_step(net.transitions, step, before, slot, sign)
            count_step(net.transitions, step_at(replay, time + step.ahead), slot, after, sign)
            net.nodes[slot].visits += sign
            net.visits += sign
            if step.action == START:
                net.nodes[slot].starts = max(net.nodes[slot].starts + sign, 0.0)
                net.starts += sign
            if sampler.irregular:
                count_numbers(sampler, time, slot, sign)
            else:
                for feature in range(sampler.sums.shape[1]):
                    sampler.sums[slot, feature] += sign * row[feature]
            if net.emissions.frequencies.in_use and not lacks_values(row):
                symbol = whole_symbol(net.emissions.symbols, row)
                frequencies.count(net.emissions.frequencies, slot, symbol, int64(step.action), sign)
            refresh_emission(sampler, slot)
        slot, sign = new_slot, 1.0
    step.slot = new_slot


@kernel(**COMPACT)
def unlabel(sampler: Sampler, n_steps: int) -> None:
    """Take the latest steps out of the counts, so that they wait for labels again. Nodes may be left unvisited."""
    replay = sampler.replay
    while replay.labelled > max(replay.now - n_steps, 0):
        replay.labelled -= 1
        relabel(sampler, replay.labelled, -1)


@kernel(**COMPACT)
def fit_mixture(table: Transitions, n_slots: int, pooled_counts: FloatArray) -> None:
    """Fit the weights of the transitions' mixture by EM, leaving out each count in turn. `pooled_counts` is zeros."""
    edges = table.edges
    usual_share, pooled_share = 0.9 * table.usual_share + 0.03, 0.9 * table.pooled_share + 0.01  # EM never leaves 0
    for _ in range(SETTINGS.mixture_rounds):
        n_counts, n_usual, n_pooled = 8.0, 0.0, 0.0
        for slot in range(0, n_slots, 1 + n_slots * table.n_actions // SETTINGS.mixture_rows):
            pooled = row_of(table, slot, table.n_actions)
            for n in range(pooled.first, pooled.first + pooled.size):
                pooled_counts[edges[n].target] += edges[n].count
            for action in range(table.n_actions):
                row, runner_up = row_of(table, slot, action), 0.0
                end = row.first + (row.size if row.total >= 4.0 else 0)
                for n in range(row.first, end):
                    runner_up = max(runner_up, edges[n].count if edges[n].target != row.usual else 0.0)
                for n in range(row.first, end):
                    target, count = edges[n].target, edges[n].count
                    own = (1.0 - usual_share - pooled_share) * (count - 1.0) / (row.total - 1.0)
                    usual = usual_share * (target == row.usual and count - 1.0 > runner_up)
                    shared = (pooled_counts[target] - 1.0) / (pooled.total - 1.0)
                    total = own + usual + shared * (pooled_share + 1.0 / row.total)
                    if total > 0.0:
                        weight = count * min(SETTINGS.mixture_counts / row.total, 1.0) / total
                        n_counts += weight * (own + usual + shared * pooled_share)
                        n_usual += weight * usual
                        n_pooled += weight * shared * pooled_share
            for n in range(pooled.first, pooled.first + pooled.size):
                pooled_counts[edges[n].target] = 0.0
        usual_share, pooled_share = n_usual / n_counts, n_pooled / n_counts
    table.usual_share, table.pooled_share = usual_share, pooled_share
