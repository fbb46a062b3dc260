//! Updates a running pod without replacing it.
