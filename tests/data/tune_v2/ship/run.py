import onnxruntime as ort

options = ort.SessionOptions()
options.intra_op_num_threads = 2
options.add_free_dimension_override_by_name('s95', 1)
session = ort.InferenceSession('/srv/project/tune_v2/ship/any-batch.onnx', options, ['CPUExecutionProvider'])

def run(*inputs):
    return session.run(None, dict(zip(['tensors_0'], inputs)))

import numpy as np
from PIL import Image

def prepare(path):
    image = Image.open(path).convert("RGB")
    width, height = (int(109 * side / min(image.size)) for side in image.size)
    left, top = round((width - 96) / 2), round((height - 96) / 2)
    image = image.resize((width, height), Image.BILINEAR)
    pixels = np.float32(image)[top : top + 96, left : left + 96] / 255
    pixels = (pixels - np.float32((0.5, 0.5, 0.5))) / np.float32((0.5, 0.5, 0.5))
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])
