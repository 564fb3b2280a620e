"""A real Synapse, the daemon, the example bot and a stand-in model, all on loopback."""
