//! Hands a program to a resident host of its own, and to another if that one dies.

use fabric_api::{Code, ExecRequest, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::process;
use crate::dispatch::Call;
use crate::{Caller, Host, Inheritance, journal};

/// A program that kills its host each time must not be started for ever.
const MAX_REVIVALS: u32 = 5;

/// What is stored of a detached program, besides its journal.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Job {
    pub id: String,
    pub inheritance: Inheritance,
    revivals: u32,
}

/// What a resident host is started for.
#[derive(Deserialize, Serialize)]
pub(crate) struct Assignment {
    pub job: Job,
    /// It goes by pipe, since it may hold credentials.
    pub request: ExecRequest,
    /// The dead host that had the program.
    pub former: Option<String>,
}

/// Gives the program's id once its new host has it.
pub(crate) async fn detach(call: &Call, mut request: ExecRequest) -> Result<String> {
    let host = &call.host;
    super::check(call).await?;
    if !call.caller.is_root() {
        bail!(Refused, "only Main can detach a program; run it without `detach`");
    }
    request.detach = None;
    let id = match request.resume.clone() {
        Some(id) => {
            if let Some(code) = request.code.clone().map(Code::into_text) {
                host.check(&code).await?;
            }
            host.find_program(&id).await?
        }
        None => host.store_program(request.clone()).await?,
    };
    let (store, mut former) = (host.store().await?, None);
    if let Some((owner, _)) = store.detached::<Job>().await?.into_iter().find(|(_, job)| job.id == id) {
        if store.is_alive(&owner).await? {
            return Err(journal::still_running(&id));
        }
        former = Some(owner);
    }
    // Pi's gates on tools do not reach another process.
    let strict = call.caller.strict || host.front.session().is_some();
    let caller = Caller { strict, model: call.own_model(), ..Caller::clone(&call.caller) };
    let inheritance = Inheritance { caller, sources: host.config.sources() };
    let mut job = Job { id: id.clone(), inheritance: inheritance.clone(), revivals: 0 };
    for mesh in job.inheritance.sources.overrides.iter_mut().filter_map(|layer| layer.get_mut("mesh")?.as_object_mut())
    {
        mesh.shift_remove("url");
    }
    let request = ExecRequest { resume: Some(id.clone()), ..request };
    process::start(host, inheritance, Some(Assignment { job, request, former })).await?;
    Ok(id)
}

/// Starts a new host for each detached program whose own has died, and gives up one that cannot be started.
pub(crate) async fn revive_orphans(host: &Host) -> Result<()> {
    let (store, own) = (host.store().await?, host.caller());
    for (owner, mut job) in store.detached::<Job>().await? {
        // Another machine's program stays for a host there.
        let project = &job.inheritance.sources.project;
        let has_directory = job.inheritance.caller.cwd.is_dir();
        let is_here = project.state_dir() == host.config.project().state_dir() && (has_directory || !store.is_shared());
        if !(is_here && own.is_root()) || store.is_alive(&owner).await? {
            continue;
        }
        // Somebody has resumed it by hand. A later revival only records how that went.
        if let Some(holder) = store.journal(&job.id).await?.and_then(|journal| journal.host_id)
            && store.is_alive(&holder).await?
        {
            continue;
        }
        job.revivals += 1;
        job.inheritance.caller.strict |= own.strict;
        let mut inheritance = job.inheritance.clone();
        inheritance.sources.overrides.push(json!({ "mesh": { "url": host.settings()?.mesh.url } }));
        let (id, request) = (job.id.clone(), ExecRequest { resume: Some(job.id.clone()), ..ExecRequest::default() });
        if job.revivals > MAX_REVIVALS || !has_directory {
            store.forget_detached(&id).await?;
        } else if let Err(fault) =
            process::start(host, inheritance, Some(Assignment { job, request, former: Some(owner) })).await
        {
            host.front.warn(&format!("the detached program {id} was not resumed: {fault}"));
        }
    }
    Ok(())
}

/// Whether some host may still go on with a program whose own has died.
pub(crate) async fn is_detached(host: &Host, id: &str) -> Result<bool> {
    Ok(host.store().await?.detached::<Job>().await?.iter().any(|(_, job)| job.id == id))
}
