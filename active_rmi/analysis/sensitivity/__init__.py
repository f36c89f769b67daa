"""Which parameters matter to a quantity."""

from typing import TYPE_CHECKING

from active_rmi.analysis.lookup import (
    CampaignSource,
    QuantitySource,
    find_quantity,
    layout_of,
    opened,
    space_of,
)
from active_rmi.data.progress import Report, silent
from active_rmi.errors import InputError

if TYPE_CHECKING:
    from active_rmi.analysis.sensitivity.indices import Sensitivity

FEWEST_SAMPLES, MOST_SAMPLES = 16, 8192  # SciPy's bootstrap takes memory as their square


def sensitivity(
    campaign: CampaignSource,
    quantity: QuantitySource | None = None,
    *,
    samples: int | None = None,
    report: Report = silent,
) -> "Sensitivity":
    """The first-order and total Sobol indices of a quantity.

    Args:
        campaign: A Campaign, or its folder.
        quantity: Its name in the config, `file.py:name`, or a function of the fields. By default, the first.
        samples: A power of two. It costs so many × (parameters + 2) predictions, or about twice
            that under constraints.
        report: Is told of progress.
    """
    campaign = opened(campaign)
    layout_of(campaign)
    if samples is not None and not (FEWEST_SAMPLES <= samples <= MOST_SAMPLES and samples.bit_count() == 1):
        raise InputError(
            f"The samples must be a power of two from {FEWEST_SAMPLES} to {MOST_SAMPLES}, not {samples}."
        )
    wanted, space, model = find_quantity(campaign.config, quantity), space_of(campaign), campaign.model()
    from active_rmi.analysis.quantities.estimator import Estimator
    from active_rmi.analysis.sensitivity.indices import sobol

    return sobol(Estimator(model, wanted), space, samples, report)
