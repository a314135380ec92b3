//! Rejects a job that cannot fit in memory before it allocates.

use std::sync::atomic::{AtomicU64, Ordering};

use sysinfo::System;

use crate::error::{Error, Result};

/// Smaller requests are not worth a system call.
const MIN_CHECKED_BYTES: u128 = 1 << 24;

static MEMORY_LIMIT: AtomicU64 = AtomicU64::new(u64::MAX);

/// Makes [`check_memory`], and so every job of this process, refuse more than `bytes`.
pub fn set_memory_limit(bytes: u64) {
    MEMORY_LIMIT.store(bytes, Ordering::Relaxed);
}

/// Fails unless the system would grant `bytes` at once, and has that much to give.
pub fn check_memory(bytes: u128) -> Result<()> {
    let is_permitted = bytes <= MEMORY_LIMIT.load(Ordering::Relaxed).into();
    if bytes < MIN_CHECKED_BYTES || (is_permitted && can_reserve(bytes) && is_available(bytes)) {
        Ok(())
    } else {
        Err(Error::TooLarge { needed: bytes })
    }
}

/// This sees limits on the address space. Nothing is touched, so it takes no time.
fn can_reserve(bytes: u128) -> bool {
    let mut probe = Vec::<u8>::new();
    let is_reserved =
        usize::try_from(bytes).is_ok_and(|size| probe.try_reserve_exact(size).is_ok());
    std::hint::black_box(probe);
    is_reserved
}

/// A system that overcommits grants what it does not have, and kills the process later.
fn is_available(bytes: u128) -> bool {
    let Ok(mut system) = System::new() else { return true };
    system.refresh_memory();
    // A container's free memory leaves out its file cache, which it would give up.
    let container =
        system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    let available = system.available_memory().min(container.unwrap_or(u64::MAX));
    system.total_memory() == 0 || bytes <= u128::from(available) + u128::from(system.free_swap())
}
