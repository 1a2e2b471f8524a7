//! Reads other processes' environments, which each system does in its own way.

use rustix::process::Pid;

/// The live processes that have `variable`, each with the number that it holds.
#[cfg(target_os = "linux")]
pub fn marked(variable: &str) -> Vec<(Pid, u64)> {
    let assignment = format!("{variable}=");
    let mut environment = Vec::with_capacity(32 * 1024);
    let (mut seen, mut found) = (std::collections::HashSet::new(), Vec::new());
    // A process may fork and exit between the listing and the read, so this goes on until a listing has nothing new.
    for _ in 0..100 {
        let known = seen.len();
        for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Some(pid) = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
                && seen.insert(pid)
                && read_environment(&entry.path(), &mut environment).is_some()
            {
                found.extend(number_after(&assignment, &environment).map(|number| (pid, number)));
            }
        }
        if seen.len() == known {
            break;
        }
    }
    found
}

/// During an exec the environment reads as empty, so this waits for that to pass.
#[cfg(target_os = "linux")]
fn read_environment(process: &std::path::Path, environment: &mut Vec<u8>) -> Option<()> {
    use std::io::Read;

    for _ in 0..1000 {
        environment.clear();
        if std::fs::File::open(process.join("environ")).ok()?.read_to_end(environment).ok()? > 0 {
            return Some(());
        }
        let stat = std::fs::read_to_string(process.join("stat")).ok()?;
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        // As numbered in proc_pid_stat(5). The kernel sets the code's start after the environment's bounds.
        let [size, code_start, start, end] = [23, 26, 50, 51].map(|number| fields.get(number - 3).copied());
        if size? == "0" || code_start? != "0" && start? == end? {
            return None;
        }
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
    None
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::process::CommandExt;

    use rustix::process::{Pid, Signal, kill_process_group};

    #[test]
    fn a_process_is_found_while_it_hands_over_to_another() {
        for again in [r#"exec sh -c "$0" "$0""#, r#"sh -c "$0" "$0" &"#] {
            let variable = format!("MARK_{}", fabric_api::new_id());
            let mut command = std::process::Command::new("sh");
            let mut shell = command.args(["-c", again, again]).env(&variable, "7").process_group(0).spawn().unwrap();
            let missed = (0..100).filter(|_| super::marked(&variable).is_empty()).count();
            kill_process_group(Pid::from_child(&shell), Signal::KILL).unwrap();
            shell.wait().unwrap();
            assert_eq!(missed, 0, "{again}");
        }
    }
}
