"""From a source to results: the layers below, joined."""
