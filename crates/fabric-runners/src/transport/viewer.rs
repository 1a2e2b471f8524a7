//! `fabric __pane <socket>`: what runs inside a pane. The terminal itself does the line editing.

use std::io::{self, BufRead, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::exit;
use std::thread;

/// Linux keeps this much of a typed line, and drops the rest in silence.
pub const TERMINAL_LINE_BYTES: usize = 4095;

const HINT: &str = "Type a line to steer this agent. Ctrl-C or closing this pane stops it.\n";

/// Shows what the host sends and returns typed lines, until either side closes. `args` ends with the socket.
pub fn view(args: Vec<String>) -> ! {
    let socket = args.last().map_or("", String::as_str);
    let host = UnixStream::connect(socket).unwrap_or_else(|cause| {
        eprintln!("the agent of this pane is gone ({socket}: {cause})");
        exit(1)
    });
    // Ctrl-S would block the screen, and with it the read that notices the host's end.
    if let Ok(mut modes) = rustix::termios::tcgetattr(io::stdin()) {
        modes.input_modes.remove(rustix::termios::InputModes::IXON);
        let _ = rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, &modes);
    }
    println!("{HINT}");
    thread::scope(|threads| {
        threads.spawn(|| exit(send_lines(&host).is_err().into()));
        exit(show(&host).is_err().into())
    })
}

fn show(mut host: &UnixStream) -> io::Result<()> {
    let (mut screen, mut chunk) = (io::stdout().lock(), [0; 16 << 10]);
    while let length @ 1.. = host.read(&mut chunk)? {
        screen.write_all(&chunk[..length])?;
        screen.flush()?;
    }
    Ok(())
}

fn send_lines(mut host: &UnixStream) -> io::Result<()> {
    for line in io::stdin().lock().split(b'\n') {
        let line = line?;
        match String::from_utf8_lossy(&line).trim() {
            _ if line.len() >= TERMINAL_LINE_BYTES => {
                println!("The terminal has cut that line, so it was not sent; use `fabric steer`.")
            }
            "" => {}
            line => host.write_all(format!("{line}\n").as_bytes())?,
        }
    }
    Ok(())
}
