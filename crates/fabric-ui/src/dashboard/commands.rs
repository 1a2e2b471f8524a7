//! What can be done to the selected thing. The keys and the footer's hints both come from this one list.

use fabric_api::actions::actors::{
    Export, Import, Registry, Remove, SetDeliveryPolicy, SetInstructions, SetModel, SetThinking, SetTools,
};
use fabric_api::actions::participants::{FollowUp, Steer, Stop};
use fabric_api::generate::{choices_of, inline_schema};
use fabric_api::text::word;
use fabric_api::{
    Action, ActorDefinition, BindingScope, Capability, Delivery, Overview, Participant, ParticipantKind, ProgramStatus,
    Question, Runner, SettingsScope, Thinking, bail, parse,
};
use serde_json::{Value, json};

use super::detail::Detail;
use super::dialog::Dialog;
use super::settings::split_list;
use super::thing::{Thing, program_name};
use super::{Dashboard, View};

#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    Close,
    /// An action of the API, and what to say once it has succeeded.
    Act {
        reference: &'static str,
        arguments: Value,
        done: String,
    },
    Merge {
        id: String,
        name: String,
    },
    Answer {
        id: String,
        text: String,
    },
    Resume {
        id: String,
    },
    /// No `value` removes the key from the file.
    Set {
        scope: SettingsScope,
        path: String,
        value: Option<String>,
    },
    ListModels(Option<Runner>),
}

pub(super) enum Step {
    Do(Intent),
    Open(Box<Detail>),
    /// The intent fetches the dialog's choices.
    Ask(Dialog, Option<Intent>),
}

pub(super) struct Command<'a> {
    pub key: &'static str,
    pub label: &'static str,
    pub step: Box<dyn FnOnce() -> Step + 'a>,
}

#[derive(Default)]
pub(super) struct Menu<'a>(Vec<Command<'a>>);

impl<'a> Menu<'a> {
    pub fn add(&mut self, key: &'static str, label: &'static str, step: impl FnOnce() -> Step + 'a) {
        self.0.push(Command { key, label, step: Box::new(step) });
    }

    pub fn ask(&mut self, key: &'static str, label: &'static str, dialog: impl FnOnce() -> Dialog + 'a) {
        self.add(key, label, || Step::Ask(dialog(), None));
    }
}

pub(super) const UNSET: &str = "(unset)";
const DELIVERIES: [(&str, Delivery, bool); 6] = [
    ("mailbox: replies stay in its history", Delivery::Mailbox, false),
    ("steer: before Main's next request, starting an idle Main", Delivery::Steer, true),
    ("steer, passive: the same, but never starts Main", Delivery::Steer, false),
    ("follow-up: once Main has answered, starting an idle Main", Delivery::FollowUp, true),
    ("follow-up, passive: the same, but never starts Main", Delivery::FollowUp, false),
    ("next turn: with your next prompt", Delivery::NextTurn, false),
];

fn act<A: Action>(action: A, done: String) -> Intent {
    Intent::Act { reference: A::NAME, arguments: json!(action), done }
}

impl Dashboard {
    pub(super) fn commands<'a>(&self, overview: &'a Overview) -> Vec<Command<'a>> {
        let (mut menu, selected) = (Menu::default(), self.selected(overview));
        if let Some(thing) = selected.filter(|thing| self.detail.is_none() && Detail::exists_for(*thing)) {
            menu.add("enter", "open", move || Step::Open(Box::new(Detail::of(thing))));
        }
        match selected {
            Some(Thing::Participant(who)) => participant(&mut menu, who, overview),
            // A detached program is also a participant, which can be stopped.
            Some(Thing::Program(program)) => {
                let own = overview.participants.iter().find(|who| who.id == program.id);
                own.into_iter().for_each(|who| participant(&mut menu, who, overview));
            }
            Some(Thing::Question(question)) => menu.ask("enter", "answer", move || answer(question)),
            Some(Thing::Template(template)) => template_commands(&mut menu, &template.id, &template.definition),
            Some(Thing::Setting(setting)) => setting.commands(&mut menu, self.scope, overview),
            _ => {}
        }
        if let Some(question) = overview.questions.first() {
            let question = if let Some(Thing::Question(selected)) = selected { selected } else { question };
            menu.ask("a", "answer", move || answer(question));
        }
        let program = self.program(overview).filter(|_| matches!(self.view, View::Activity | View::Timeline));
        if let Some(program) =
            program.filter(|own| matches!(own.status, ProgramStatus::Failed | ProgramStatus::Stopped))
        {
            let note = "It runs again in the background. What it had finished is reused, not paid for again.";
            menu.ask("r", "resume", move || {
                Dialog::confirm(
                    format!("Resume {}?", program_name(program)),
                    note,
                    Intent::Resume { id: program.id.clone() },
                )
            });
        }
        menu.0
    }
}

fn answer(Question { id, question, choices, .. }: &Question) -> Dialog {
    let id = id.clone();
    let then = move |text: &str| match text.trim() {
        "" => bail!(Invalid, "type an answer, or press esc to leave the question open"),
        _ => Ok(Intent::Answer { id: id.clone(), text: text.into() }),
    };
    Dialog::text("Answer".into(), "", then).with_note(question).with_choices(choices.clone(), "")
}

fn participant<'a>(menu: &mut Menu<'a>, who: &'a Participant, overview: &'a Overview) {
    let can = |capability| who.capabilities.contains(&capability) && who.finished_at.is_none() && !who.stale;
    let names = move || (who.id.clone(), Thing::Participant(who).look(overview).name);
    if can(Capability::Steer) {
        menu.ask("s", "steer", move || {
            let (id, name) = names();
            Dialog::text(format!("Steer {name}"), "", move |text| {
                Ok(act(Steer { id: id.clone(), message: text.into(), data: None }, format!("Steered {name}.")))
            })
        });
    }
    if can(Capability::FollowUp) {
        menu.ask("u", "follow up", move || {
            let (id, name) = names();
            Dialog::text(format!("Follow up with {name}"), "", move |text| {
                let done = format!("{name} reads it once it has answered.");
                Ok(act(FollowUp { id: id.clone(), message: text.into(), data: None }, done))
            })
        });
    }
    if can(Capability::Stop) {
        menu.ask("x", "stop", move || {
            let (id, name) = names();
            let intent = act(Stop { id }, format!("Stopped {name}."));
            Dialog::confirm(format!("Stop {name}?"), "Every process that it started ends too.", intent)
        });
    }
    if let (Some(branch), Some(_)) = (&who.branch, who.finished_at) {
        menu.ask("m", "merge", move || {
            let (id, name) = names();
            let note = format!("{branch} is merged into the checkout that it came from. A conflict changes nothing.");
            Dialog::confirm(format!("Merge the work of {name}?"), &note, Intent::Merge { id, name })
        });
    }
    let definition = overview.actors.iter().find(|(id, _)| who.kind == ParticipantKind::Actor && *id == who.id);
    if let Some((id, definition)) = definition {
        actor_commands(menu, id, definition, overview);
    }
}

fn actor_commands<'a>(menu: &mut Menu<'a>, id: &'a str, definition: &'a ActorDefinition, overview: &'a Overview) {
    let name = &definition.name;
    let layers = [
        (BindingScope::Session, "in this session", [("m", "model"), ("e", "effort")]),
        (BindingScope::Project, "by default", [("M", "default model"), ("E", "default effort")]),
    ];
    // A command has no messages of its own that a session's choice would apply to.
    for (scope, place, [model, effort]) in layers.into_iter().skip(usize::from(overview.session.is_none())) {
        let chosen = |text: &str| (text != UNSET).then(|| text.to_owned());
        menu.add(model.0, model.1, move || {
            let (id, title) = (id.to_owned(), format!("Model of {name} {place}"));
            let dialog = Dialog::text(title.clone(), "", move |text| {
                Ok(act(SetModel { id: id.clone(), model: chosen(text), scope }, format!("{title}: {text}")))
            });
            Step::Ask(dialog.with_choices(vec![UNSET.into()], ""), Some(Intent::ListModels(definition.runner)))
        });
        menu.ask(effort.0, effort.1, move || {
            let (id, title) = (id.to_owned(), format!("Effort of {name} {place}"));
            let dialog = Dialog::text(title.clone(), "", move |text| {
                let thinking = parse("effort", &json!(chosen(text)))?;
                Ok(act(SetThinking { id: id.clone(), thinking, scope }, format!("{title}: {text}")))
            });
            let levels = [vec![UNSET.into()], choices_of(&inline_schema::<Thinking>())].concat();
            dialog.with_choices(levels, &word(&definition.thinking))
        });
    }
    definition_commands(menu, id, definition, Registry::Project);
    menu.ask("t", "export", move || {
        let is_taken = overview.templates.iter().any(|template| template.definition.name == *name);
        let note = match is_taken {
            true => "It replaces the template that has this name.",
            false => "Its definition, without its history, can then be imported in any project.",
        };
        let intent = act(Export { id: id.into(), overwrite: Some(is_taken) }, format!("Saved the template {name}."));
        Dialog::confirm(format!("Save {name} as a template?"), note, intent)
    });
}

fn template_commands<'a>(menu: &mut Menu<'a>, id: &'a str, definition: &'a ActorDefinition) {
    menu.ask("n", "import", move || {
        let id = id.to_owned();
        Dialog::text("Name of the new actor".into(), &definition.name, move |name| {
            let import = Import { name: None, id: Some(id.clone()), new_name: Some(name.into()) };
            Ok(act(import, format!("Made the actor {name}.")))
        })
    });
    definition_commands(menu, id, definition, Registry::Global);
}

/// What actors and templates have in common.
fn definition_commands<'a>(menu: &mut Menu<'a>, id: &'a str, definition: &'a ActorDefinition, scope: Registry) {
    let name = &definition.name;
    let about = move |what: &str| (id.to_owned(), format!("Set the {what} of {name}."));
    menu.ask("i", "instructions", move || {
        let (id, done) = about("instructions");
        Dialog::text(format!("Instructions of {name}"), &definition.instructions, move |text| {
            Ok(act(SetInstructions { id: id.clone(), instructions: text.into(), scope }, done.clone()))
        })
    });
    menu.ask("o", "tools", move || {
        let (id, done) = about("tools");
        let current = definition.tools.as_deref().unwrap_or_default().join(", ");
        let dialog = Dialog::text(format!("Tools of {name}"), &current, move |text| {
            Ok(act(SetTools { id: id.clone(), tools: split_list(text), scope }, done.clone()))
        });
        let unset = if definition.tools.is_none() { " Now it has agents.defaultTools." } else { "" };
        dialog.with_note(&format!("Names with commas between them; nothing leaves it without tools.{unset}"))
    });
    menu.ask("y", "delivery", move || {
        let (id, done) = about("delivery");
        let dialog = Dialog::text(format!("How the replies of {name} reach Main"), "", move |text| {
            let Some(&(_, delivery, starts)) = DELIVERIES.iter().find(|(label, ..)| *label == text) else {
                bail!(Invalid, "choose one of the listed deliveries");
            };
            Ok(act(SetDeliveryPolicy { id: id.clone(), delivery, trigger_turn: Some(starts), scope }, done.clone()))
        });
        let now = (definition.delivery, definition.trigger_turn == Some(true));
        let current = DELIVERIES.iter().find(|(_, delivery, starts)| (*delivery, *starts) == now);
        dialog.with_choices(DELIVERIES.map(|(label, ..)| label.into()).into(), current.map_or("", |(label, ..)| label))
    });
    menu.ask("d", "delete", move || {
        let note = match scope {
            Registry::Project => "Its context, its mail and its history go with it.",
            Registry::Global => "Actors that were made from it stay.",
        };
        let intent = act(Remove { id: id.into(), scope }, format!("Deleted {name}."));
        Dialog::confirm(format!("Delete {name}?"), note, intent)
    });
}
