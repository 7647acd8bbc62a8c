from .options import WalkOptions as WalkOptions
from .walk import random_walker as random_walker
