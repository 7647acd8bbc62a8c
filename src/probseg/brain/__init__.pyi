from .extraction import brain_mask as brain_mask
from .learning import build_atlas as build_atlas
from .options import BrainOptions as BrainOptions
from .outputs import fast_files as fast_files
from .protocol import BrainAtlas as BrainAtlas
from .protocol import load_atlas as load_atlas
from .recipe import segment as segment
