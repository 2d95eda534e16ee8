"""`entrofuse fuse`: the node's and the gateway's own code, run over files."""
