//! Shared informers that keep slim views of cluster objects.
