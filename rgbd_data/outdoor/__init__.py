"""Outdoor RGB-D sets of humans, animals and vehicles. `build.build_outdoor` calls the stages in order."""

CLASSES = ("human", "animal", "vehicle")
PAPER_SPLITS = {"train": 997, "test": 822}
PAPER_SIZE = sum(PAPER_SPLITS.values())
DETECTOR = "facebook/detr-resnet-50"
MIN_SCORE = 0.9
