"""Scores of detections, images, symbols, outcomes and words."""
