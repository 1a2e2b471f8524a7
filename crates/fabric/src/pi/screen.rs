//! What Fabric shows in Pi's terminal: the widget above the editor, and the dashboard over everything.

use std::pin::pin;
use std::sync::Arc;

use fabric_api::pi_wire::{CardLine, ToPi};
use fabric_api::{Participant, ParticipantKind, Result, ScreenInput, bail};
use fabric_ui::card::{actors_line, widget};
use fabric_ui::dashboard::View;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::Bridge;
use super::exec::FRAME;

#[derive(Default)]
pub(super) struct Screen {
    /// Whether Pi runs in a terminal.
    pub exists: bool,
    dashboard: Mutex<Option<mpsc::UnboundedSender<ScreenInput>>>,
    widget: Mutex<Vec<CardLine>>,
}

impl Screen {
    pub fn new(exists: bool) -> Self {
        Self { exists, ..Self::default() }
    }

    pub fn input(&self, input: ScreenInput) {
        self.dashboard.lock().as_ref().map(|dashboard| dashboard.send(input));
    }

    /// Pi drops every widget when it reloads.
    pub fn forget_widget(&self) {
        self.widget.lock().clear();
    }
}

impl Bridge {
    pub(super) async fn open_dashboard(&self, view: View) -> Result<String> {
        if !self.screen.exists {
            bail!(Refused, "this needs Pi's terminal interface; `fabric dashboard` shows the same in any terminal");
        }
        // The dashboard cannot show this question, and a program would wait for it unseen.
        self.host.config.settle_trust().await?;
        // A dialog would take the keys in the middle of a message. The dashboard shows open questions itself.
        let no_dialogs = self.pi.hold_dialogs().await;
        let ((inputs, received), link) = (mpsc::unbounded_channel(), &self.pi.link);
        *self.screen.dashboard.lock() = Some(inputs);
        let show = |lines: &[String]| link.tell(ToPi::DrawDashboard { lines: lines.into() });
        let mut running = pin!(crate::dashboard::run(&self.host, view, received, show));
        let (pending, opened) = tokio::select! {
            biased;
            opened = link.ask(ToPi::OpenDashboard) => {
                self.screen.dashboard.lock().take();
                (running.await, opened.map(drop))
            }
            pending = &mut running => (pending, Ok(())),
        };
        drop(no_dialogs);
        pending.finish().await.and(opened).map(|()| String::new())
    }

    pub(super) async fn keep_widget(self: Arc<Self>) {
        let (found, mut lasting) = watch::channel(Vec::<Participant>::new());
        let drawing = async {
            let mut changes = self.host.changes();
            loop {
                tokio::select! {
                    _ = changes.changed() => {}
                    _ = lasting.changed() => {}
                }
                tokio::time::sleep(FRAME).await;
                changes.mark_unchanged();
                let lasting = lasting.borrow_and_update().clone();
                self.draw_widget(lasting);
            }
        };
        tokio::join!(self.host.follow_lasting(|now| _ = found.send(now)), drawing);
    }

    fn draw_widget(&self, lasting: Vec<Participant>) {
        let (actors, durable) = lasting.into_iter().partition(|who| who.kind == ParticipantKind::Actor);
        let mut lines = widget(&self.host.at_work(durable));
        lines.extend(actors_line(actors));
        if std::mem::replace(&mut *self.screen.widget.lock(), lines.clone()) != lines {
            self.pi.link.tell(ToPi::Widget { lines });
        }
    }
}
