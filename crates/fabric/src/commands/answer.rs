//! `fabric answer`.

use fabric_api::text::printable;
use fabric_api::{Question, Result, bail};
use fabric_ui::format::fit;
use serde_json::json;

use super::Context;

#[derive(clap::Args)]
pub struct Answer {
    /// The question; without it, the open ones are listed
    id: Option<String>,
    #[arg(allow_negative_numbers = true)]
    text: Vec<String>,
}

impl Answer {
    pub async fn execute(self, context: &Context) -> Result<()> {
        context
            .with_host(async |host| match self.id {
                None => context.show(&host.questions().await?, |questions| listing(questions)),
                Some(id) if self.text.is_empty() => bail!(Invalid, "the answer is missing: fabric answer {id} TEXT"),
                Some(id) => {
                    let answer = host.answer(&id, &self.text.join(" ")).await?;
                    context.show(&json!({ "id": id, "answer": answer }), |_| format!("Answered: {answer}"))
                }
            })
            .await
    }
}

fn listing(questions: &[Question]) -> String {
    if questions.is_empty() {
        return "No question is open.".into();
    }
    let entry = |Question { id, question, choices, .. }: &Question| {
        let choices: String = choices.iter().map(|choice| format!("\n  - {}", fit(choice, usize::MAX))).collect();
        // Only an id starts a line.
        printable(&format!("{id}  {}{choices}", question.replace('\n', "\n    "))).into_owned()
    };
    questions.iter().map(entry).collect::<Vec<_>>().join("\n")
}
