//! What is asked before a command is carried out: a text, a choice, or a yes.

use std::cell::Cell;

use fabric_api::Result;
use ratatui::text::Line;

use super::Intent;
use super::editor::Editor;
use crate::paint::{ACCENT, DIM, INVERSE, Lines, PLAIN, indent, left, paragraph, wrap};

enum Form {
    Text,
    /// Typing narrows the choices. Text that matches none is taken as it is, for the action to judge.
    Choice {
        choices: Vec<String>,
        index: usize,
    },
    Confirm,
}

type Then = Box<dyn Fn(&str) -> Result<Intent> + Send>;

pub(super) struct Dialog {
    pub title: String,
    note: String,
    /// How many of the note's lines are scrolled away, and how many a page has.
    scroll: Cell<(usize, usize)>,
    form: Form,
    editor: Editor,
    then: Then,
}

pub(super) enum Verdict {
    Open,
    Cancelled,
    Given(Result<Intent>),
}

impl Dialog {
    pub fn text(title: String, initial: &str, then: impl Fn(&str) -> Result<Intent> + Send + 'static) -> Self {
        let mut editor = Editor::default();
        editor.insert(initial);
        Self { title, note: String::new(), scroll: Cell::default(), form: Form::Text, editor, then: Box::new(then) }
    }

    pub fn confirm(title: String, note: &str, intent: Intent) -> Self {
        Self { form: Form::Confirm, ..Self::text(title, "", move |_| Ok(intent.clone())).with_note(note) }
    }

    pub fn with_note(self, note: &str) -> Self {
        Self { note: note.into(), ..self }
    }

    /// Without any choices it stays a text.
    pub fn with_choices(self, choices: Vec<String>, current: &str) -> Self {
        let index = choices.iter().position(|choice| choice == current).unwrap_or(0);
        if choices.is_empty() { self } else { Self { form: Form::Choice { choices, index }, ..self } }
    }

    pub fn offer(&mut self, more: &[String]) {
        if let Form::Choice { choices, .. } = &mut self.form {
            let new: Vec<String> = more.iter().filter(|choice| !choices.contains(choice)).cloned().collect();
            choices.extend(new);
        }
    }

    pub fn holds_text(&self) -> bool {
        !self.editor.text().is_empty()
    }

    /// The choices that hold what is typed, an equal one first, then those that start with it.
    fn matching(&self) -> Vec<&String> {
        let Form::Choice { choices, .. } = &self.form else { return Vec::new() };
        let typed = self.editor.text().to_lowercase();
        let mut matching: Vec<&String> = choices.iter().filter(|each| each.to_lowercase().contains(&typed)).collect();
        matching.sort_by_key(|choice| (choice.to_lowercase() != typed, !choice.to_lowercase().starts_with(&typed)));
        matching
    }

    pub fn paste(&mut self, text: &str) {
        match &mut self.form {
            Form::Confirm => return,
            Form::Choice { index, .. } => *index = 0,
            Form::Text => {}
        }
        self.editor.insert(text);
    }

    pub fn key(&mut self, key: &str) -> Verdict {
        let last = self.matching().len().saturating_sub(1);
        let (skipped, page) = self.scroll.get_mut();
        match (&mut self.form, key) {
            (_, "pageDown") => *skipped += *page,
            (_, "pageUp") => *skipped = skipped.saturating_sub(*page),
            (_, "escape" | "ctrl+c") | (Form::Confirm, "n" | "q") => return Verdict::Cancelled,
            (Form::Choice { index, .. }, "enter") => {
                let index = *index;
                let choice = self.matching().get(index).map_or(self.editor.text(), |choice| choice.as_str());
                return Verdict::Given((self.then)(choice));
            }
            (_, "enter") | (Form::Confirm, "y") => return Verdict::Given((self.then)(self.editor.text())),
            (Form::Confirm, _) => {}
            (Form::Choice { index, .. }, "up") => *index = index.saturating_sub(1),
            (Form::Choice { index, .. }, "down") => *index = last.min(*index + 1),
            (Form::Choice { index, .. }, _) => {
                *index = 0;
                self.editor.key(key);
            }
            (Form::Text, _) => self.editor.key(key),
        }
        Verdict::Open
    }

    pub fn hints(&self) -> &'static [(&'static str, &'static str)] {
        match self.form {
            Form::Text => &[("enter", "confirm"), ("ctrl+j", "new line"), ("esc", "cancel")],
            Form::Choice { .. } => &[("↑↓", "choose"), ("type", "narrow"), ("enter", "confirm"), ("esc", "cancel")],
            Form::Confirm => &[("y", "yes"), ("n", "no")],
        }
    }

    pub fn lines(&self, width: usize, height: usize) -> Lines {
        let typed = || indent(wrap(&self.editor.spans(), width.saturating_sub(2)), "> ", "  ", ACCENT);
        let choice = |selected: usize| {
            move |(index, text): (usize, &String)| {
                Line::from(left(text, width, if index == selected { INVERSE } else { PLAIN }))
            }
        };
        let (mut typed, mut choices) = match self.form {
            Form::Confirm => Default::default(),
            Form::Text => (typed(), Vec::new()),
            Form::Choice { index, .. } => {
                let lines = self.matching().into_iter().enumerate().map(choice(index)).collect();
                (if self.holds_text() { typed() } else { Vec::new() }, lines)
            }
        };
        let mut note = if self.note.is_empty() { Vec::new() } else { paragraph(&self.note, PLAIN, width) };
        let room = height.saturating_sub((typed.len() + choices.len()).min(height / 2));
        if note.len() > room {
            let (page, total) = (room.saturating_sub(1), note.len());
            let skipped = self.scroll.get().0.min(total - page);
            self.scroll.set((skipped, page));
            note = note.drain(skipped..skipped + page).collect();
            note.push(Line::styled(format!("… {} more lines; pgup and pgdn scroll", total - page), DIM));
        }
        keep_near_cursor(&mut typed, height.saturating_sub(note.len()));
        keep_near_cursor(&mut choices, height.saturating_sub(note.len() + typed.len()));
        [note, typed, choices].concat()
    }
}

fn keep_near_cursor(lines: &mut Lines, height: usize) {
    let cursor = lines.iter().position(|line| line.spans.iter().any(|span| span.style == INVERSE)).unwrap_or(0);
    lines.drain(..(cursor + 1).saturating_sub(height).min(lines.len()));
    lines.truncate(height);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_note_can_be_read_to_its_end() {
        let note: Vec<String> = (1..=20).map(|number| format!("line {number}")).collect();
        let mut dialog = Dialog::text("Answer".into(), "", |_| unreachable!()).with_note(&note.join("\n"));
        let mut first_after = |keys: &[&str]| {
            keys.iter().for_each(|key| _ = dialog.key(key));
            dialog.lines(40, 10)[0].to_string()
        };
        let firsts = [&[][..], &["pageDown"], &["pageDown"; 3], &["pageUp"]].map(&mut first_after);
        assert_eq!(firsts, ["line 1", "line 9", "line 13", "line 5"]);
    }
}
