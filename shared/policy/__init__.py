"""The one policy class: features, network and action distribution."""
