from .correction import correct as correct
from .options import CorrectOptions as CorrectOptions
from .options import WalkOptions as WalkOptions
from .walk import random_walker as random_walker
