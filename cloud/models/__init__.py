"""SwAN, the ten baseline models of its paper, and the layers that they share."""
