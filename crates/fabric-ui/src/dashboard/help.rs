//! What `?` shows.

use ratatui::text::Line;

use crate::paint::{ACCENT, BOLD, Lines, PLAIN, left};

const SECTIONS: [(&str, &[(&str, &str)]); 5] = [
    (
        "Moving",
        &[
            ("1-4 tab", "switch view"),
            ("↑↓ j k", "move; also pgup pgdn g G"),
            ("← →", "programs or agents"),
            ("[ ]", "earlier or later program"),
            ("enter", "open, answer or change"),
            ("/", "filter"),
            ("esc q", "back, then close"),
        ],
    ),
    (
        "Agents and programs",
        &[
            ("s", "steer before its next call"),
            ("u", "follow up after its answer"),
            ("x", "stop"),
            ("m", "merge its worktree"),
            ("v", "tool output in full"),
            ("a", "answer the open question"),
            ("r", "resume a failed program"),
        ],
    ),
    (
        "Actors",
        &[
            ("m M", "model: session, default"),
            ("e E", "effort: session, default"),
            ("i", "instructions"),
            ("o", "tools"),
            ("y", "delivery to Main"),
            ("t", "export as a template"),
            ("d", "delete"),
        ],
    ),
    ("Templates (in Topology)", &[("n", "import as a new actor"), ("i o y d", "as for actors")]),
    ("Settings", &[("← →", "global or project file"), ("d", "unset the key in that file")]),
];

const KEYS: usize = 9;
const COLUMN: usize = 38;

pub(super) fn lines(width: usize) -> Lines {
    let section = |(title, keys): &(&str, &[(&str, &str)])| {
        let keys = keys.iter().map(|(key, what)| vec![left(key, KEYS, ACCENT), left(what, COLUMN - KEYS, PLAIN)]);
        [vec![left(title, COLUMN, BOLD)]].into_iter().chain(keys).chain([vec![left("", COLUMN, PLAIN)]]).collect()
    };
    let sections: Vec<Vec<_>> = SECTIONS.iter().map(section).collect();
    if width < 2 * COLUMN {
        return sections.concat().into_iter().map(Line::from).collect();
    }
    let (first, second) = (sections[..2].concat(), sections[2..].concat());
    first.into_iter().zip(second).map(|(first, second)| [first, second].concat().into()).collect()
}
