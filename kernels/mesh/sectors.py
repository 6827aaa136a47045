"""Group faces into parts that each wind one way."""

from .connectivity import label_parts as label_parts
