"""From a schedule, or a lone domain, to programs in the loop IR."""

from idxverify.lower.programs import lower_domain, lower_schedule
from idxverify.lower.variants import Variant, Variants, Way

__all__ = ["Variant", "Variants", "Way", "lower_domain", "lower_schedule"]
