from .correction import correct as correct
from .correction import stroke_box as stroke_box
from .options import CorrectOptions as CorrectOptions
from .options import WalkOptions as WalkOptions
from .walk import random_walker as random_walker
