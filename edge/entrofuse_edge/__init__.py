"""The node: samples become windows, kept on disk until the gateway has them."""
