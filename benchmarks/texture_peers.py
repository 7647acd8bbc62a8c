"""Time one peer of `texture.py`, in its own interpreter: texture_peers.py PEER JOBS.json

A job names a NumPy file of grey levels (z, y, x), from 1, with 0 outside the region. Only the peer's call is timed,
without its imports, reading or writing. The last line printed has the CPU seconds and one contrast for each job.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

# All that both offer, less the maximal correlation coefficient.
RADIOMICS_FEATURES = (  # noqa: SIM905
    "Autocorrelation JointAverage ClusterProminence ClusterShade ClusterTendency Contrast Correlation "
    "DifferenceAverage DifferenceEntropy DifferenceVariance JointEnergy JointEntropy Imc1 Imc2 Idm Idmn Id Idn "
    "InverseVariance MaximumProbability SumAverage SumEntropy SumSquares"
).split()


def centre(array):
    return float(array[tuple(length // 2 for length in array.shape)])


def itk_filter(levels, count, radius):
    import itk

    image = itk.image_from_array(levels.astype(np.int16))
    texture = itk.CoocurrenceTextureFeaturesImageFilter.New(image)
    texture.SetNumberOfBinsPerAxis(count)
    texture.SetHistogramMinimum(1)
    texture.SetHistogramMaximum(count + 1)
    texture.SetNeighborhoodRadius([radius] * 3)

    def call():
        texture.Update()
        return centre(itk.array_view_from_image(texture.GetOutput())[..., 4])

    return call


def radiomics_call(extractor, levels, **how):
    import SimpleITK

    image, mask = (SimpleITK.GetImageFromArray(array.astype(np.int16)) for array in (levels, levels > 0))
    mask[0, 0, 0] = 0  # PyRadiomics refuses a mask without any background

    def call():
        maps = extractor.execute(image, mask, **how)
        return centre(SimpleITK.GetArrayFromImage(maps["original_glcm_Contrast"]))

    return call


def flash(levels, _count, radius):
    from flash_radiomics import RadiomicsFeatureExtractor

    settings = {
        "setting": {"binWidth": 1.0, "additionalInfo": False, "hdf5OutputDirectory": tempfile.mkdtemp(dir=".")},
        "voxelSetting": {"kernelRadius": radius},
        "spatialFeatureClass": {"glcm": RADIOMICS_FEATURES},
    }
    return radiomics_call(RadiomicsFeatureExtractor(settings, backend="cpu", num_threads=1), levels, spatialMode=True)


def pyradiomics(levels, _count, radius):
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    settings = {
        "setting": {"binWidth": 1.0, "additionalInfo": False},
        "voxelSetting": {"kernelRadius": radius, "voxelBatch": 500},
        "featureClass": {"glcm": RADIOMICS_FEATURES},
    }
    return radiomics_call(RadiomicsFeatureExtractor(settings), levels, voxelBased=True)


def pictologics(levels, count, _radius):
    os.environ["PICTOLOGICS_DISABLE_WARMUP"] = "1"  # or importing it compiles every kernel that it has
    import numba
    from pictologics.features.texture import calculate_glcm_features

    numba.set_num_threads(1)
    mask = (levels > 0).astype(np.uint8)

    def call():
        return calculate_glcm_features(levels, mask, count)["contrast_ACUI"]

    call()  # it compiles
    return call


def main(peer, jobs):
    results = []
    for job in json.loads(Path(jobs).read_text()):
        prepare = {"itk": itk_filter, "flash": flash, "pyradiomics": pyradiomics, "pictologics": pictologics}[peer]
        call = prepare(np.load(job["file"]), job["levels"], job["radius"])
        start = time.process_time()
        contrast = call()
        results.append((time.process_time() - start, contrast))
    print("\n" + json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
