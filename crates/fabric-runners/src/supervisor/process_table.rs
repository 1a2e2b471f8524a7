//! Reads other processes' environments, which each system does in its own way.

use rustix::process::Pid;

/// The live processes that have `variable`, each with the number that it holds.
#[cfg(target_os = "linux")]
pub fn marked(variable: &str) -> Vec<(Pid, u64)> {
    use std::fs;
    use std::io::Read;

    let assignment = format!("{variable}=");
    let mut environment = Vec::with_capacity(32 * 1024);
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            environment.clear();
            fs::File::open(entry.path().join("environ")).ok()?.read_to_end(&mut environment).ok()?;
            Some((pid, number_after(&assignment, &environment)?))
        })
        .collect()
}

/// The live processes that have `variable`, each with the number that it holds.
#[cfg(not(target_os = "linux"))]
pub fn marked(variable: &str) -> Vec<(Pid, u64)> {
    let assignment = format!("{variable}=");
    let listing = std::process::Command::new("/bin/ps").args(["-xEww", "-o", "pid=,command="]).output();
    String::from_utf8_lossy(&listing.map(|listing| listing.stdout).unwrap_or_default())
        .lines()
        .filter_map(|line| {
            let pid = Pid::from_raw(line.split_whitespace().next()?.parse().ok()?)?;
            Some((pid, number_after(&assignment, line.as_bytes())?))
        })
        .collect()
}

fn number_after(assignment: &str, environment: &[u8]) -> Option<u64> {
    let value = &environment[memchr::memmem::find(environment, assignment.as_bytes())? + assignment.len()..];
    let digits = value.iter().take_while(|byte| byte.is_ascii_digit()).count();
    str::from_utf8(&value[..digits]).ok()?.parse().ok()
}
