//! The test cluster, end-to-end tests and benchmarks.
