//! Carries out one create, patch or delete, or has the server try it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::endpoint::Link;
use super::transport::{Refusal, Reply, Request, Transport};
use super::{inquiries, paths};
use crate::change::plan::{Action, Edit};
use crate::change::{difference, manifest};
use crate::objects::{Kind, ObjectRef, US, managed_fields, raw, redact};

/// How often a write is tried while other writers move the object's resourceVersion.
const ATTEMPTS: usize = 20;
const PAUSE: Duration = Duration::from_millis(50);

/// Sends the action's request. `version` makes a patch or delete conditional on that resourceVersion.
async fn send(transport: &Transport, action: &Action, version: &Value, dry_run: bool) -> Result<Reply> {
    let object = action.object().context("a wait writes nothing")?;
    let api_version = inquiries::version_of(transport, object.kind).await??;
    let path = paths::object(object, &api_version);
    let (method, path, body) = match action {
        Action::Create { manifest, .. } => {
            (Method::POST, paths::collection(object.kind, &api_version, &object.namespace), manifest.clone())
        }
        Action::Patch { edits, .. } => {
            let mut patch =
                if version.is_null() { json!({}) } else { json!({"metadata": {"resourceVersion": version}}) };
            for edit in edits {
                *edit.path.iter().fold(&mut patch, |value, part| &mut value[part]) =
                    merge_patch(&edit.old, &edit.new);
            }
            (Method::PATCH, path, patch)
        }
        Action::Delete { uid, orphans, .. } => {
            // The server reads a delete's options from the body alone, so dryRun must be there too.
            let options = json!({
                "preconditions": {"uid": Some(uid).filter(|uid| !uid.is_empty()), "resourceVersion": version},
                "propagationPolicy": if *orphans { "Orphan" } else { "Background" },
                "dryRun": dry_run.then_some(["All"]),
            });
            (Method::DELETE, path, options)
        }
        Action::Wait { .. } => bail!("a wait writes nothing"),
    };
    let manager = if method == Method::DELETE { "" } else { US };
    let path = paths::with_parameters(
        path,
        &[("fieldManager", manager), ("dryRun", if dry_run { "All" } else { "" })],
    );
    transport.send(&Request { repeatable: dry_run, ..Request::write(method, path, &body) }).await
}

/// A merge patch leaves the keys of a mapping that it does not name, so those that go are named.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(before), Value::Object(after)) = (old, new) else { return new.clone() };
    before.keys().chain(after.keys()).map(|key| (key.clone(), merge_patch(&old[key], &new[key]))).collect()
}

/// Has the server validate the action and run its admission, storing nothing. Returns its warnings.
pub async fn rehearse(transport: &Transport, action: &Action) -> Result<Vec<String>> {
    let mut action = action.clone();
    if let Action::Create { manifest, replaces: true, .. } = &mut action {
        // While the old class exists, admission would refuse a second default.
        manifest.as_object_mut().and_then(|fields| fields.remove("globalDefault"));
    }
    let (live, reply) =
        tokio::try_join!(read_target(transport, &action), send(transport, &action, &Value::Null, true))?;
    let warnings = reply.warnings().iter().map(|warning| redact::message(warning, &json!(live))).collect();
    let Err(refusal) = reply.success().map_err(|it| hiding(it, &live)) else { return Ok(warnings) };
    match (&action, refusal.status) {
        // The server looks for a clash of names last, so this means that the object is valid.
        (Action::Create { replaces: true, .. }, StatusCode::CONFLICT) => Ok(warnings),
        // An earlier step makes its namespace or role. Its fields can still be validated elsewhere.
        (Action::Create { object, manifest, .. }, StatusCode::NOT_FOUND) if refusal.names_object => {
            let (object, mut manifest) =
                (ObjectRef { namespace: "default".into(), ..object.clone() }, manifest.clone());
            manifest["metadata"]["namespace"].take();
            match send(transport, &Action::Create { object, manifest, replaces: false }, &Value::Null, true)
                .await?
                .success()
            {
                Err(invalid)
                    if invalid.status == StatusCode::UNPROCESSABLE_ENTITY
                        && invalid.message.contains(" is invalid: spec") =>
                {
                    bail!("the server would refuse to {action}: {invalid}")
                }
                _ => Ok(warnings),
            }
        }
        (Action::Delete { .. }, StatusCode::NOT_FOUND | StatusCode::CONFLICT) => Ok(warnings),
        _ => bail!("the server would refuse to {action}: {refusal}"),
    }
}

async fn read(transport: &Transport, object: &ObjectRef) -> Result<Option<Value>> {
    Ok(inquiries::whole(transport, object).await??)
}

/// The object that a patch or delete is about.
async fn read_target(transport: &Transport, action: &Action) -> Result<Option<Value>> {
    match action {
        Action::Patch { object, .. } | Action::Delete { object, .. } => read(transport, object).await,
        _ => Ok(None),
    }
}

/// A policy sees the whole object, and can quote secrets that our request did not hold.
fn hiding(refusal: Refusal, live: &Option<Value>) -> Refusal {
    Refusal { message: redact::message(&refusal.message, &json!(live)), ..refusal }
}

fn is_another(uid: &str, live: &Value) -> bool {
    !uid.is_empty() && live["metadata"]["uid"] != uid
}

fn is_done(action: &Action, live: Option<&Value>) -> bool {
    match (action, live) {
        (Action::Create { manifest, .. }, Some(live)) => raw::is_part_of(manifest, live),
        (Action::Patch { uid, edits, .. }, Some(live)) => {
            // The server fills in defaults inside lists and mappings, so those only have to contain ours.
            let is_made = |edit: &Edit| {
                let value = edit.value_in(live);
                (*value != edit.old || !edit.is_conditional) && raw::is_part_of(&edit.new, value)
            };
            live["metadata"]["uid"] == **uid && edits.iter().filter(|edit| edit.may_change()).all(is_made)
        }
        (Action::Delete { object, uid, .. }, Some(live)) if is_another(uid, live) => object.kind == Kind::Pod,
        (Action::Delete { .. }, Some(live)) => !live["metadata"]["deletionTimestamp"].is_null(),
        (Action::Delete { .. }, None) => true,
        _ => false,
    }
}

/// Stops if the object is not what the plan saw, and otherwise gives the version to write against.
fn version_as_planned(action: &Action, live: Option<&Value>) -> Result<Value> {
    let (Action::Patch { uid, .. } | Action::Delete { uid, .. }) = action else { return Ok(Value::Null) };
    let live = live.context("it has been deleted since the plan was made")?;
    if is_another(uid, live) {
        bail!("it has been replaced by another object of that name since the plan was made");
    }
    match action {
        Action::Patch { edits, .. } => {
            let is_stale = |edit: &&Edit| edit.is_conditional && *edit.value_in(live) != edit.old;
            if let Some(edit) = edits.iter().find(is_stale) {
                let difference = difference::between(&edit.path, &edit.old, edit.value_in(live)).pop();
                bail!(
                    "{} since the plan was made",
                    difference.map_or("it has been edited".into(), |it| it.as_surprise())
                );
            }
        }
        Action::Delete { manifest: Some(planned), .. }
            if manifest::unowned(live) != manifest::unowned(planned) =>
        {
            bail!("it has been edited since the plan was made")
        }
        Action::Delete { manifest: None, .. } => return Ok(Value::Null),
        _ => {}
    }
    Ok(live["metadata"]["resourceVersion"].clone())
}

/// Compares old values and writes against the version just read, so that a concurrent change is never overwritten.
pub fn perform(
    Link { transport, runtime }: Link,
    action: &Action,
    precondition: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let Some(object) = action.object() else { return Ok(()) };
    for _ in 0..ATTEMPTS {
        let is_create = matches!(action, Action::Create { .. });
        let live = runtime.block_on(read_target(transport, action))?;
        if !is_create && is_done(action, live.as_ref()) {
            return Ok(());
        }
        let version = version_as_planned(action, live.as_ref())?;
        precondition()?;
        let error = match runtime.block_on(send(transport, action, &version, false)).map(Reply::json) {
            // The reply is the stored object, in which a webhook may have undone the edit.
            Ok(Ok(stored)) if matches!(action, Action::Patch { .. }) && !is_done(action, Some(&stored)) => {
                bail!("the server accepted the patch but stored other values; look for a mutating webhook")
            }
            Ok(Ok(_)) => return Ok(()),
            // Admission's cache can still hold a default class that has just been deleted.
            Ok(Err(refusal))
                if (refusal.status == StatusCode::CONFLICT && !is_create)
                    || refusal.message.contains("already marked as default") =>
            {
                std::thread::sleep(PAUSE);
                continue;
            }
            Ok(Err(refusal)) => hiding(refusal, &live).into(),
            Err(error) => error,
        };
        // A write can take effect although its reply is lost.
        let is_done =
            runtime.block_on(read(transport, object)).is_ok_and(|live| is_done(action, live.as_ref()));
        return if is_done { Ok(()) } else { Err(error) };
    }
    bail!("the server kept refusing it as conflicting")
}

/// Removes our entry from the object's `managedFields`. Says whether we may.
///
/// It takes a write of its own, since any other adds the entry again.
pub async fn disown(transport: &Transport, object: &ObjectRef) -> Result<bool> {
    for _ in 0..ATTEMPTS {
        let Some(live) = read(transport, object).await? else { return Ok(true) };
        let Some(entries) = managed_fields::without_ours(&live) else { return Ok(true) };
        let edits = vec![Edit::new(&["metadata", "managedFields"], Value::Null, entries)];
        let patch = Action::Patch { object: object.clone(), uid: String::new(), edits };
        match send(transport, &patch, &live["metadata"]["resourceVersion"], false).await.map(Reply::success) {
            Ok(Ok(_)) => return Ok(true),
            Ok(Err(refusal)) if refusal.status == StatusCode::FORBIDDEN => return Ok(false),
            Ok(Err(refusal)) if refusal.status != StatusCode::CONFLICT => {
                return Err(hiding(refusal, &Some(live)).into());
            }
            // After a conflict or a lost reply, the next read tells.
            _ => tokio::time::sleep(PAUSE).await,
        }
    }
    bail!("the server kept refusing it as conflicting")
}
