//! `write` and `edit`.

mod diff;
mod expand;
mod file;
mod guard;
mod splice;
#[cfg(test)]
mod tests;

use fabric_api::Result;
use fabric_api::actions::pi::{self, Envelope};

use self::expand::replace_all_as_edits;
use self::splice::Document;
use crate::Toolbox;
use crate::toolbox::blocking;

impl Toolbox {
    pub async fn write(&self, args: pi::Write) -> Result<Envelope> {
        self.check_write(&args)?;
        file::write(self.resolve(&args.path), args.content).await?;
        Ok(Envelope { ok: true, output: format!("Successfully wrote to {}", args.path), ..Envelope::default() })
    }

    pub async fn edit(&self, args: pi::Edit) -> Result<Envelope> {
        let (replacements, name, max_chars) = (args.replacements()?, args.path.clone(), self.max_chars);
        let (count, before, after) = file::change(self.resolve(&args.path), move |file| {
            let before = file.read()?;
            let document = Document::new(&before);
            let splices = document.splices(&name, &replacements)?;
            let after = document.apply(&splices);
            file.replace(&after)?;
            Ok((splices.len(), before, after))
        })
        .await?;
        let output = format!("Successfully replaced {count} block(s) in {}.", args.path);
        let details = blocking(move |_| Ok(diff::details(&args.path, &before, &after, max_chars))).await?;
        Ok(Envelope { ok: true, output, details, ..Envelope::default() })
    }

    /// The edits as Pi's own tool takes them. It reports a file that cannot be read.
    pub async fn edits_for_pi(self, args: &pi::Edit) -> Result<Vec<pi::Replacement>> {
        let (mut edits, path) = (args.replacements()?, args.path.clone());
        blocking(move |_| {
            if let Some(text) = self.text_of(&path)?.filter(|_| edits.iter().any(|edit| edit.all == Some(true))) {
                edits = replace_all_as_edits(&path, &text, &edits)?;
            }
            edits.iter_mut().for_each(|edit| edit.all = None);
            Ok(edits)
        })
        .await
    }
}
