"""Proposers for detections, images, symbols, outcomes and words."""
