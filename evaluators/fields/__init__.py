"""Programs of fields and many objects: their motion, their score and their rollouts."""
