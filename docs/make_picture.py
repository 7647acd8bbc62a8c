"""Write `images/demo.jpg` from the folder that `probseg demo` wrote: `python docs/make_picture.py demo-output`."""

import sys
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

import probseg
from probseg.report import thumbnail
from probseg.report.planes import choose_planes

HEIGHT = 320

panels = []
for name in ("brain.nii.gz", "ct.nii.gz", "skin.png"):
    image = probseg.load(Path(sys.argv[1], "inputs", name))
    result = replace(probseg.load_result(Path(sys.argv[1], image.name)), image=image)
    width = round(HEIGHT * choose_planes(result.labels, close_up=True)[0].aspect)
    panels.append(np.asarray(Image.open(BytesIO(thumbnail(result, HEIGHT))))[:, :width])
Image.fromarray(np.hstack(panels)).save(Path(__file__).parent / "images/demo.jpg", quality=88)
