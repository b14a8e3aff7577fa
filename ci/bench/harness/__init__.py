"""Times Tickwire beside its peers. `rows` says what is compared, and `probes` how each figure is taken."""
