"""Three daemons on one PostgreSQL server, under load and disruptions. Run it through ../../soak."""
