"""Starting and joining clusters, as their configuration files describe them."""
