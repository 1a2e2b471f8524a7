//! Runs the dashboard over a host: inputs in, frames out. Pi and the terminal are only its screens.

pub mod terminal;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fabric_api::actions::agents::{Merge, Merged, Models};
use fabric_api::{ExecRequest, Result, ScreenInput, bail, now};
use fabric_host::{Host, ProgramOptions};
use fabric_ui::dashboard::{Dashboard, Intent, Reply, Request, View};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

const TICK: Duration = Duration::from_secs(1);

/// What a person has asked for and the host has not finished yet.
pub struct Pending(JoinSet<(Result<Reply>, Request)>);

impl Pending {
    /// Closing the dashboard withdraws nothing.
    pub async fn finish(self) -> Result<()> {
        self.0.join_all().await.into_iter().try_for_each(|(result, _)| result.map(drop))
    }
}

/// Returns once it is closed or its inputs end.
pub async fn run(
    host: &Arc<Host>,
    view: View,
    mut inputs: mpsc::UnboundedReceiver<ScreenInput>,
    mut show: impl FnMut(&[String]),
) -> Pending {
    let mut dashboard = Dashboard::new(view, std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()));
    let ((focus, focused), (gathered, mut overviews)) = (watch::channel(dashboard.focus()), mpsc::unbounded_channel());
    let mut following = pin!(host.follow_overview(focused, |overview| _ = gathered.send(overview)));
    let (mut requests, mut pages) = (JoinSet::<(Result<Reply>, Request)>::new(), FuturesUnordered::new());
    let (mut shown, mut has_overview, mut is_ticking) = (Vec::<String>::new(), false, false);
    loop {
        if let Some(request) = dashboard.next_page() {
            pages.push(async move { (host.act(request.clone()).await, request) });
        }
        tokio::select! {
            input = inputs.recv() => match input.map(|input| dashboard.input(input)) {
                None => break,
                Some(Some(request)) if request.intent == Intent::Close => break,
                Some(Some(request)) => {
                    let host = host.clone();
                    requests.spawn(async move { (perform(&host, request.intent.clone()).await, request) });
                }
                Some(None) => {}
            },
            Some(overview) = overviews.recv() => {
                has_overview = true;
                dashboard.update(overview);
            }
            Some(Ok((result, request))) = requests.join_next() => {
                dashboard.finish(request, result);
                // Templates and settings are files, whose changes ring nobody.
                focus.send_replace(dashboard.focus());
            }
            Some((page, request)) = pages.next() => dashboard.add_page(&request, page),
            () = tokio::time::sleep(TICK), if is_ticking => {}
            () = &mut following => break,
        }
        let wanted = dashboard.focus();
        focus.send_if_modified(|focus| std::mem::replace(focus, wanted.clone()) != wanted);
        if has_overview && inputs.is_empty() {
            let frame = dashboard.frame(now());
            is_ticking = frame.is_ticking;
            if frame.lines != shown {
                shown = frame.lines;
                show(&shown);
            }
        }
    }
    Pending(requests)
}

async fn perform(host: &Host, intent: Intent) -> Result<Reply> {
    Ok(Reply::Done(match intent {
        Intent::Close => String::new(),
        Intent::Act { reference, arguments, done } => host.act_by_name(reference, arguments).await.map(|_| done)?,
        Intent::Merge { id, name } => match host.act(Merge { id }).await? {
            Merged { merged: true, .. } => format!("Merged the work of {name}."),
            Merged { conflicts, .. } if conflicts.is_empty() => format!("{name} changed nothing."),
            Merged { conflicts, .. } => bail!(Conflict, "not merged, because of conflicts in {}", conflicts.join(", ")),
        },
        Intent::Answer { id, text } => format!("Answered: {}", host.answer(&id, &text).await?),
        Intent::Resume { id } => {
            let request = ExecRequest { resume: Some(id), detach: Some(true), ..ExecRequest::default() };
            match host.program(request, ProgramOptions::default()).run().await.report.error {
                Some(error) => bail!(Failed, "{error}"),
                None => "Handed to a background host to resume.".into(),
            }
        }
        Intent::Set { scope, path, value } => match host.change_setting(scope, &path, value.as_deref()).await? {
            true => format!("Saved {path}. Other open sessions read it at their next /fabric reload."),
            false => format!("Saved {path}, but this project's file counts only after `fabric trust`."),
        },
        Intent::ListModels(runner) => {
            let models = host.act(Models { runner, refresh: None }).await?;
            return Ok(Reply::Choices(models.into_iter().map(|model| model.key).collect()));
        }
    }))
}
