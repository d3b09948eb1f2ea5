from .api import analyze as analyze
from .outputs.analysis import Analysis as Analysis
from .rating.scoring import agreement as agreement
