//! Reads other processes' environments, which each system does in its own way.

use rustix::process::Pid;

/// The live processes that have `variable`, each with the number that it holds.
#[cfg(target_os = "linux")]
pub fn marked(variable: &str) -> Vec<(Pid, u64)> {
    let assignment = format!("{variable}=");
    let mut environment = Vec::with_capacity(32 * 1024);
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            read_environment(&entry.path(), &mut environment)?;
            Some((pid, number_after(&assignment, &environment)?))
        })
        .collect()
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_process_is_found_while_it_changes_its_program() {
        let (variable, again) = (format!("MARK_{}", fabric_api::new_id()), r#"exec sh -c "$0" "$0""#);
        let mut shell =
            std::process::Command::new("sh").args(["-c", again, again]).env(&variable, "7").spawn().unwrap();
        let missed = (0..200).filter(|_| super::marked(&variable).is_empty()).count();
        shell.kill().and_then(|()| shell.wait()).unwrap();
        assert_eq!(missed, 0);
    }
}
