//! Tickwire's tests on both backends, and the examples that use the simulator.
