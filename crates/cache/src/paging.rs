//! How large the pages of a kind's lists are, and how many have been read.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Each page is buffered whole, so the size bounds the memory that a list takes.
const FIRST_SIZE: u32 = 250;
const MOST_ENLARGEMENTS: u32 = 3;

#[derive(Default)]
pub(crate) struct Paging {
    enlargements: AtomicU32,
    pages_read: AtomicU64,
}

impl Paging {
    pub(crate) fn size(&self) -> u32 {
        FIRST_SIZE * 4u32.pow(self.enlargements.load(Relaxed).min(MOST_ENLARGEMENTS))
    }

    /// A list that outlasts etcd's history has to start again. With the same pages it would never end.
    pub(crate) fn enlarge(&self) {
        self.enlargements.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_page(&self) {
        self.pages_read.fetch_add(1, Relaxed);
    }

    pub(crate) fn pages_read(&self) -> u64 {
        self.pages_read.load(Relaxed)
    }
}
