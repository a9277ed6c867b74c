//! Locks that outlive a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What our locks guard is valid at every step, so a panic elsewhere is no reason to stop serving.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
