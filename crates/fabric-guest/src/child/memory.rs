//! The memory limit. QuickJS has one of its own, but then may throw a bare `null` and not say why.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

use mimalloc::sys::{mi_calloc, mi_free, mi_malloc, mi_realloc, mi_usable_size};
use rquickjs::allocator::Allocator;

pub struct Meter {
    pub limit: Cell<usize>,
    /// Whether an allocation has been refused.
    pub exceeded: Cell<bool>,
    used: Cell<usize>,
}

impl Meter {
    pub fn unlimited() -> Rc<Self> {
        Rc::new(Self { limit: Cell::new(usize::MAX), exceeded: Cell::new(false), used: Cell::new(0) })
    }
}

/// QuickJS carves small objects out of 4 KB blocks, so this sees few calls.
/// rquickjs's own allocator adds a header, which would put those blocks in a size class that is a quarter larger.
pub struct Metered(pub Rc<Meter>);

impl Metered {
    /// Runs `allocate` to replace a block of `old` bytes, if one of `new` bytes fits.
    fn exchange(&self, old: usize, new: usize, allocate: impl FnOnce() -> *mut c_void) -> *mut u8 {
        let others = self.0.used.get() - old;
        let block: *mut u8 =
            if new <= old || others.saturating_add(new) <= self.0.limit.get() { allocate().cast() } else { null_mut() };
        if block.is_null() {
            self.0.exceeded.set(true);
        } else {
            // SAFETY: mimalloc has just made this block.
            self.0.used.set(others + unsafe { Self::usable_size(block) });
        }
        block
    }
}

// SAFETY: every block comes from mimalloc and goes back to it.
unsafe impl Allocator for Metered {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.exchange(0, size, || unsafe { mi_malloc(size) })
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.exchange(0, count.saturating_mul(size), || unsafe { mi_calloc(count, size) })
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        unsafe {
            self.0.used.update(|used| used - Self::usable_size(block));
            mi_free(block.cast());
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        unsafe { self.exchange(Self::usable_size(block), size, || mi_realloc(block.cast(), size)) }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { mi_usable_size(block.cast()) }
    }
}
