"""Finds people's faces with MediaPipe's face mesh, and keeps the landmarks that a drawing of them needs in faces.npz.

MediaPipe needs older packages than photo2strokes does, so this file imports nothing of ours:

    python -m venv mesh && mesh/bin/pip install mediapipe==0.10.14 && mesh/bin/python tools/builtin/face_mesh.py *.jpg

About one find in six is no face, or is badly fitted. Those were deleted from the file that is kept (model-labelled).
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

FILE = Path(__file__).with_name("faces.npz")
# Each line's vertices in the mesh. Left and right are the viewer's.
LINES = {
    "left eye": (33, 160, 159, 158, 133, 153, 145, 144, 33),
    "right eye": (263, 387, 386, 385, 362, 380, 374, 373, 263),
    "pupils": (468, 473),
    "left brow": (46, 53, 52, 65, 55),
    "right brow": (276, 283, 282, 295, 285),
    "nostrils": (48, 64, 98, 97, 2, 326, 327, 294, 278),
    "upper lip": (61, 191, 80, 81, 82, 13, 312, 311, 310, 415, 291),
    "lower lip": (61, 95, 88, 178, 87, 14, 317, 402, 318, 324, 291),
    "under the lip": (181, 84, 17, 314, 405),
    "jaw": (234, 93, 132, 58, 172, 136, 150, 149, 176, 148, 152, 377, 400, 378, 379, 365, 397, 288, 361, 323, 454),
}
CROP, CROP_SIDE = 2.2, 256  # in faces' widths, and in pixels
MIN_FACE, MIN_SCORE = 15, 0.45  # pixels, and the detector's confidence


def faces(pixels: np.ndarray, detector: Any, mesh: Any) -> Iterator[np.ndarray]:
    """Yields each face's landmarks, in pixels. The mesh sees one face at a time, enlarged."""
    for middle, width in _detections(pixels, detector):
        side = CROP * width
        matrix = np.column_stack([np.eye(2), side / 2 - middle]) * CROP_SIDE / side
        crop = cv2.warpAffine(pixels, matrix, (CROP_SIDE, CROP_SIDE), flags=cv2.INTER_CUBIC)
        if width >= MIN_FACE and (found := mesh.process(crop).multi_face_landmarks):
            points = np.array([(point.x, point.y) for point in found[0].landmark])
            if abs(points.mean(0) - 0.5).max() < 0.5 / CROP:  # or it is a neighbour's
                yield (points[np.concatenate(list(LINES.values()))] - 0.5) * side + middle + 0.5


def _detections(pixels: np.ndarray, detector: Any) -> list[tuple[np.ndarray, float]]:
    """Returns each face's middle and width. The detector misses small ones, so it also sees four parts of the photo."""
    size, found = np.array(pixels.shape[1::-1]), list[tuple[np.ndarray, float]]()
    for corner, share in [((0, 0), 1), *(((x, y), 0.55) for x in (0, 0.45) for y in (0, 0.45))]:
        (left, top), (width, height) = (size * corner).astype(int), (size * share).astype(int)
        for detection in detector.process(pixels[top : top + height, left : left + width].copy()).detections or []:
            box = detection.location_data.relative_bounding_box
            middle = np.array([left + width * (box.xmin + box.width / 2), top + height * (box.ymin + box.height / 2)])
            if all(np.hypot(*(middle - other)) > 0.7 * its_width for other, its_width in found):
                found.append((middle, box.width * width))
    return found


def main() -> None:
    from mediapipe import solutions

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, nargs="+")
    held_out = FILE.with_name("held_out.txt").read_text().split()
    detector = solutions.face_detection.FaceDetection(MIN_SCORE, model_selection=1)
    mesh = solutions.face_mesh.FaceMesh(static_image_mode=True, refine_landmarks=True, min_detection_confidence=0.3)
    found = [
        (photo.stem, face)
        for photo in parser.parse_args().photos
        if photo.stem not in held_out
        for face in faces(np.asarray(cv2.imread(str(photo)))[..., ::-1], detector, mesh)
    ]
    names, landmarks = zip(*found, strict=True)
    np.savez_compressed(FILE, photos=names, landmarks=np.array(landmarks, np.float16))


if __name__ == "__main__":
    main()
