from .model import Model as Model
from .model import load_model as load_model
from .options import SegmentOptions as SegmentOptions
from .options import TrainOptions as TrainOptions
from .recipe import segment as segment
from .training import train as train
