//! Buffers that start on a cache line, so that no vector load straddles two.

use std::ops::{Deref, DerefMut};

use crate::kernels::{LANES, Lanes, Real};

const CACHE_LINE: usize = 64;

/// Rows of [`Lanes`] on the heap, aligned for the kernels.
#[derive(Debug, Default)]
pub struct Rows<T> {
    storage: Vec<T>,
    start: usize,
    count: usize,
}

impl<T: Real> Rows<T> {
    /// `count` rows of zeros.
    pub fn zeros(count: usize) -> Self {
        let slack = CACHE_LINE / size_of::<T>();
        let storage = vec![T::ZERO; count * LANES + slack];
        #[cfg(target_os = "linux")]
        prefer_huge_pages(&storage);
        let start = storage.as_ptr().align_offset(CACHE_LINE).min(slack);
        Self { storage, start, count }
    }

    /// Sets every entry to zero.
    pub fn clear(&mut self) {
        self.storage.fill(T::ZERO);
    }
}

/// Large buffers otherwise spend much of a pass on page faults, and on missed address translations.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "no safe call gives advice on heap memory")]
fn prefer_huge_pages<T>(buffer: &[T]) {
    const HUGE_PAGE: usize = 1 << 21;
    let start = buffer.as_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let length = size_of_val(buffer).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range lies inside `buffer`, and this advice changes no byte. A failure is harmless.
        unsafe { libc::madvise(start.add(skipped).cast_mut().cast(), length, libc::MADV_HUGEPAGE) };
    }
}

impl<T: Real> Clone for Rows<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::zeros(self.count);
        copy.copy_from_slice(self);
        copy
    }
}

impl<T> Deref for Rows<T> {
    type Target = [Lanes<T>];

    #[inline(always)]
    fn deref(&self) -> &[Lanes<T>] {
        &self.storage[self.start..].as_chunks().0[..self.count]
    }
}

impl<T> DerefMut for Rows<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Lanes<T>] {
        &mut self.storage[self.start..].as_chunks_mut().0[..self.count]
    }
}
