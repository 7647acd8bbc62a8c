"""Statistics on rows of numbers. Nothing here knows about images."""

from probseg.stats.bayes import likeliest, log_probability, log_sum, posterior
from probseg.stats.mixture import Mixture, fit_mixture
from probseg.stats.sampling import sample_rows

__all__ = ["Mixture", "fit_mixture", "likeliest", "log_probability", "log_sum", "posterior", "sample_rows"]
