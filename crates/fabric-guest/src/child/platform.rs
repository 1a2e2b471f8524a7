//! Confinement and allocator tuning. Only Linux has them.

pub use system::{deny_files, deny_system_calls};

/// Does what confinement will forbid, and sets the allocator up for an interpreter.
pub fn prepare() {
    // SAFETY: the pointers are to live values, and no other thread runs yet.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        // Loads the time zone.
        libc::localtime_r(&0, &mut std::mem::zeroed());
        // Descriptors that the host itself inherited.
        #[cfg(target_os = "linux")]
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        for (option, value) in [
            (libc::M_ARENA_MAX, 1),
            (libc::M_TOP_PAD, 1 << 20),
            (libc::M_MMAP_THRESHOLD, 32 << 20),
            (libc::M_TRIM_THRESHOLD, 128 << 20),
        ] {
            libc::mallopt(option, value);
        }
    }
}

/// Ends the process without waiting for any lock that a stuck thread holds.
pub fn exit(status: i32) -> ! {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}

#[cfg(target_os = "linux")]
mod system {
    use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetError, RulesetStatus, Scope};
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    /// Memory, time, the descriptors that are already open, and dying.
    const ALLOWED: &[libc::c_long] = &[
        libc::SYS_brk,
        libc::SYS_clock_gettime,
        libc::SYS_exit,
        libc::SYS_exit_group,
        libc::SYS_futex,
        libc::SYS_getrandom,
        libc::SYS_gettid,
        libc::SYS_gettimeofday,
        libc::SYS_madvise,
        libc::SYS_mmap,
        libc::SYS_mprotect,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_ppoll,
        libc::SYS_read,
        libc::SYS_restart_syscall,
        libc::SYS_rt_sigaction,
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigreturn,
        libc::SYS_write,
    ];

    /// Applies Landlock to this thread and those that it starts. Says whether the kernel has it.
    pub fn deny_files() -> bool {
        let restrict = || -> Result<_, RulesetError> {
            let rules = Ruleset::default()
                .handle_access(AccessFs::from_all(ABI::V6))?
                .handle_access(AccessNet::from_all(ABI::V6))?
                .scope(Scope::from_all(ABI::V6))?;
            rules.create()?.restrict_self()
        };
        restrict().is_ok_and(|status| status.ruleset != RulesetStatus::NotEnforced)
    }

    /// Makes every other system call fail, on all threads.
    pub fn deny_system_calls() -> Result<(), Box<dyn std::error::Error>> {
        let rules = ALLOWED.iter().map(|call| (*call, Vec::new())).collect();
        let refuse = SeccompAction::Errno(libc::EPERM as u32);
        let filter = SeccompFilter::new(rules, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?;
        Ok(seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn deny_files() -> bool {
        false
    }

    pub fn deny_system_calls() -> Result<(), Box<dyn std::error::Error>> {
        Ok(())
    }
}
