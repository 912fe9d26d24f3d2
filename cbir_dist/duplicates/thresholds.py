"""Every threshold that decides whether two pictures are copies, and which is the better.

Levels are of 8-bit samples. Lengths are fractions of a frame's sides, unless they are called pixels.
A change here or in the rules needs a new `VERSION`, which makes indexes forget their verdicts.
"""

import math
from dataclasses import dataclass

VERSION = 2

# Candidates.
NEIGHBOURS = 6  # for a picture in each space
PARTNERS = 7  # by the votes of keypoints, itself included
PARTNER_KEYPOINTS, PARTNER_WORDS, PARTNER_SCORE = 112, 2, 1.0
ALL_KEYPOINTS = 512
TELLING_VOTE = 3.0  # From this score on, the transform that votes give is believed to within these:
VOTED_OVERHANG, VOTED_TILT = 0.08, math.radians(5)
SMALL_COLLECTION = 3_000  # pictures. In a larger one with an inverted index, only close neighbours are tried:
CLOSE_SHARE, CLOSE_COSINE = 0.1, 0.8  # this share of them, and any with this cosine.
SECOND_SEARCH = 3  # more, after the mean of those has been subtracted
LOOK_ALIKES = 3  # more, by thumbnail, in a large set of linked pictures
REFUSALS = 6  # by the originals, after which a picture's further links are not tried

# Alignment by keypoints.
EVIDENCE = 10
EDGE = 0.006  # How far a corner may stick out and still count as inside.
BEND = 0.0012  # How far keypoints may stray, all together, from a flat copy.
ROUNDING = 0.003  # How far rounded sizes may move a keypoint.
LEVEL = math.radians(0.35)
LEAST_TILT = math.radians(1.5)  # of a picture that was straightened within its frame
LEAST_PART = 0.08  # of the area. A smaller part is a detail or a logo.
LEAST_OVERLAP = 0.6  # of the smaller of two different crops
CLEAR_ZOOM = 1.08
STRETCH = 0.004  # that a fit may show, beyond its own error
ROUGH_STRETCH = 0.03

# Correlation of the aligned thumbnails' detail.
CORRELATION_WITH_KEYPOINTS = 0.3
CORRELATION_ALONE = 0.6
CORRELATION_OFFLINE = 0.93
THUMBNAIL_LEVELS = 2  # Thumbnails that differ by less match, even if they have no detail to correlate.
COARSE_GAP = 0.15  # of the variance of an 8 x 8 thumbnail
OFFLINE_TINT = 12

# What lies around a part.
MARGIN_LEVELS = 8  # within which a margin counts as one colour
SEAM = 1.85  # How many times the step across an outline must exceed the steps beside it,
FAINT_SEAM = 1.4  # or if the part is much smaller there.
NO_SEAM = 1.2
MOST_CAPTION = 0.3  # of the photo's area. More than that beside it is another picture.
LEAST_CAPTION = 0.004
TILE_OVERLAP = 0.02
CROPPED_IN_BORDER = 0.1  # of the area, from which a photo within a border counts as cropped

# Alignment of the originals: by how many pixels a corner is off.
EXACT_PIXELS = 0.08
STILL_PIXELS = 0.4
WHOLE_PIXELS = 1.0
BETTER_FIT = 0.93  # What a shift must leave of the difference, to be believed.
FEWEST_PIXELS = 400  # that two frames must share
ENLARGED = 1.03  # A part with this zoom, in another light, is a second shot.

# Tones.
GREY_CHROMA = 4
RETOUCHED_LEVELS = 2.5
RETOUCHED_TINT, TINT_PER_STEP = 3.5, 0.2  # Coarse JPEG steps move the colour of a plain area.
RETOUCHED_SATURATION, SATURATION_PER_STEP = 1.09, 0.006
SATURATIONS, SATURATION_RANGE = (1, 0.55, 0.75, 1.2, 1.45, 1.75), (0.75, 1.3)  # tried, and then refined
HUE_CHROMA, OTHER_HUE = 8, math.radians(35)
MOST_TINT = 0.08  # of the luma, by which white balance may move a channel
EDGE_LEVELS, LEAST_SMOOTH = 30, 0.15
PLAIN_GROUND, MOST_GAIN = 0.2, 1.7  # the share of the frame, and the exposure that is then allowed
CLIPPED_LEVELS, LEAST_CLIPPED = 12, 0.01
FLATTENED_CONTRAST = 0.75
LEAST_DETAILED = 0.02  # of the cells, to tell an edit of tones from another picture


@dataclass(frozen=True)
class Tolerance:
    """How large a difference may be. Each limit is in levels, per level of contrast and per JPEG step."""

    floor: tuple[float, float, float]
    times_noise: float
    """This multiple of the measured noise is added to the floor."""
    ceiling: tuple[float, float, float]
    share: float
    """How much of the slack's slope applies."""


@dataclass(frozen=True)
class Slack:
    """What a known change adds to the tolerance: levels, a share of the contrast, a factor of the ceiling."""

    levels: float = 0
    slope: float = 0
    ceiling: float = 1

    def __add__(self, other: Slack) -> Slack:
        return Slack(self.levels + other.levels, self.slope + other.slope, self.ceiling * other.ceiling)


# Differences of the originals.
FINE_BLUR = 0.8  # pixels
COLOUR_BLUR = 1.3  # pixels of half the size
FINE = Tolerance(floor=(4, 0.01, 0.38), times_noise=3, ceiling=(10, 0.19, 0.26), share=1)
BROAD = Tolerance(floor=(2.5, 0.005, 0.13), times_noise=2.8, ceiling=(5.5, 0.07, 0.1), share=0.5)
COLOUR = Tolerance(floor=(2.2, 0.022, 0.23), times_noise=2, ceiling=(10, 0.18, 0.3), share=0.7)
RINGING = (
    0.25,
    31,
)  # The share of a step's errors that flat areas have, and the contrast at which half more come.
UNKNOWN_STEP = 13  # for WebP, AVIF and HEIC, whose rounding varies within a file
NOISE_QUANTILE = 0.85
ONE_SIDED_CONTRAST = 0.25
DETAIL_LEVELS = 10
EXACT_CELLS = 0.6  # of those with detail. If so many are equal in two lossless files, there is no noise.
RESAMPLED = Slack(0, 0.028)
WARPED = Slack(1, 0.06, 1.2)
RETONED = Slack(7, 0.1, 1.85)
RESHARPENED = Slack(1, 0.05, 1.3)
PALETTE = Slack(8, 0.03, 1.5)
DEVELOPED = Slack(10, 0.15, 2)

# Sharpness.
SHARP_EDGE_LEVELS = 3
GAIN_PER_STEP = 0.008  # Blocks and ringing pass for sharpness.
EQUALLY_SHARP = 0.1  # between the gains of the finest detail

# Captions and watermarks.
MOST_MARKED = 0.7  # of the cells with detail
LEAST_MARKED = 0.0005  # of all cells
CLEAR_MARK = 1.6  # times the tolerance
# The share of the difference's edges that the marked picture must have: in all, and in each region.
OWN_EDGES, OWN_EDGES_OF_ONE_INK = (0.7, 0.5), (0.62, 0.25)
MINOR_MARK = 0.1  # of the strongest region. A weaker one decides nothing.
INK_LEVELS = 16
LETTER_GAP = 0.04
LINE_HEIGHT, LINE_WIDTH, LINE_SHAPE = 0.34, 0.25, 2.5
CAPTION_BAND, CAPTION_SHAPE = 0.25, 1.5
CORNER_GAP, CORNER_SIZE = 0.07, 0.35
SPREAD, STROKE_WIDTH = 0.4, 0.035
ONE_INK, REPEATS = 0.93, 6  # A watermark is all lighter or all darker, and comes in many pieces.
PAGE_GROUND = 0.45  # of a page has one tone,
PAGE_SHADING = 0.02  # and less than this of it is shaded.
PRINT_GROUND, PRINT_LEVELS, FEWEST_LETTERS = 0.25, 60, 30
ICON_SIDE = 512  # pixels

# Which is nearer the source.
SAME_PIXELS = 0.45  # levels, root mean square, by which two decoders may differ
REPRODUCED = 0.65  # What compressing one again leaves of its difference from the other, if it is the source,
ROUGHLY_REPRODUCED = 0.85  # or if another encoder made it
REPRODUCED_ACROSS_FORMATS = 0.6
DESCENDANT_GAP = 0.45  # of a JPEG's own loss. A file that is nearer to it than that was made from it.
NEARLY_SOURCE = 0.75  # likewise. From there on it could be the source.
LEAST_DETAIL = 0.5
UNEXPLAINED_GAP = 1.6  # times what two JPEGs of one source would differ by
BLOCKIER = 1.12
# What is left when the larger is made from the smaller, as a share of the smaller's finest detail.
EXACT_ENLARGEMENT, CLOSE_ENLARGEMENT, REAL_DETAIL = 0.08, 0.17, 0.7
EXACT_REDUCTION = 0.3  # as REPRODUCED
OWN_NOISE, ROUNDING_LEVELS = 1.15, 0.29
ENLARGED_GAP = 0.6  # as DESCENDANT_GAP
SHARPENED, SHARPENED_WHILE_SHRUNK, BLURRED = 1.22, 1.42, 2.0  # gains of the finest detail

# Scenes.
SCENE_PART = 0.15  # of the area
SCENE_CENTRAL = 0.1  # of the inliers
SCENE_CORRELATION = 0.45

# Videos and documents.
MEDIA_COSINE, MEDIA_NEIGHBOURS = 0.75, 6  # between the means of their parts' vectors
MEDIA_SIDE, MEDIA_BLOCK = 640, 8  # pixels: at which frames are compared, and of the blocks that may differ
SAME_FRAME, LOCAL_CHANGE = 9.0, 26.0  # levels: the mean difference of a frame, and of one block
COMPRESSED_BLOCK, MOST_COMPRESSED = 7, 45.0  # compression, in the worst block: times the mean, and levels
OTHER_FRAMES = 0.05  # of a video's frames
SAME_LENGTH = 0.25  # seconds
SAME_SHAPE = 0.02
FINER_VIDEO, FINER_PAGE = 1.005, 1.1  # Ratios of fine detail. JPEG adds some, and video codecs smooth.
LARGER_FILE = 1.1
SAME_SOUND = 4.0  # decibels, on average over any second
