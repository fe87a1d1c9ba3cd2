//! Whether real pods displace the placeholders, and the autoscaler respects them.

use super::exam::{Exam, Fault, Skip, Verdict, applies_if, applies_to, found, names};
use super::finding::Severity;
use crate::autoscalers::cutoff;
use crate::capacity::refusal;
use crate::capacity::warm_starts::Capacity;
use crate::objects::{Kind, ObjectRef, PreemptionPolicy, PriorityClass};
use crate::pool::Pool;
use crate::pool::record::{PriorityChange, Record};
use crate::scheduling::priority::Priority;
use crate::snapshot::{Known, PastGap};

fn class<'a>(exam: &Exam<'a>, pool: &Pool) -> Result<Option<&'a PriorityClass>, Skip> {
    Ok(exam
        .snapshot
        .all::<PriorityClass>()?
        .into_iter()
        .find(|class| class.metadata.name == pool.spec().priority_class_name))
}

/// What new placeholders get. A missing class has its own check.
fn own(exam: &Exam, pool: &Pool) -> Result<Priority, Skip> {
    applies_to(Priority::admitted(&pool.spec().priority_class_name, &exam.snapshot.all()?))
}

/// The users' priority, where it matters and is not the placeholder's own class by default.
fn users(exam: &Exam, capacity: &Capacity) -> Result<Priority, Skip> {
    applies_if(capacity.pool.holds_room())?;
    applies_if(class(exam, capacity.pool)?.is_none_or(|class| !class.global_default))?;
    let all = capacity.served()?.iter().map(|it| it.start.priority.clone()).collect::<Known<Vec<_>>>()?;
    applies_to(all.into_iter().min_by_key(|it| (it.can_preempt(), it.value)))
}

fn is_being_changed(pool: &Pool) -> bool {
    pool.workload.metadata.label(PriorityChange::KEY).is_some()
}

/// The command that gives the placeholders a priority that works.
fn set_priority(exam: &Exam, capacity: &Capacity) -> String {
    let users = capacity
        .served()
        .unwrap_or(&[])
        .iter()
        .filter_map(|it| Some(it.start.priority.as_ref().ok()?.value))
        .min()
        .unwrap_or(0);
    let cutoff = cutoff::cutoff(exam.snapshot, capacity.pool.spec()).known_part();
    let value = cutoff::good_priority(users, cutoff.as_ref()).to_string();
    let object = capacity.pool.workload.reference();
    match capacity.pool.spec().priority_class_name.as_str() {
        "" => {
            let name = format!("{}-placeholder", object.name);
            let patch =
                exam.patch_placeholders(capacity.pool, serde_json::json!({"priorityClassName": name}));
            let create = exam.kubectl([
                "create",
                "priorityclass",
                &name,
                &format!("--value={value}"),
                "--preemption-policy=Never",
            ]);
            format!("{create} && {patch}")
        }
        name => {
            let users = exam.request.start.object.as_ref().map(|users| format!("--for={users}"));
            exam.warmpool(
                ["recreate-priorityclass", name, "--value", &value].into_iter().chain(users.as_deref()),
            )
        }
    }
}

pub fn class_missing(exam: &Exam, capacity: &Capacity) -> Verdict {
    let (pool, name) = (capacity.pool, &capacity.pool.spec().priority_class_name);
    applies_if(!name.is_empty() && !is_being_changed(pool))?;
    let message = format!("It does not exist, so no new placeholder of {} can be created.", pool.path());
    found(
        refusal::class_is_missing(exam.snapshot, pool)?.then(|| {
            Fault::with_command(format!("PriorityClass {name}"), message, set_priority(exam, capacity))
        }),
    )
}

pub fn not_lower(exam: &Exam, capacity: &Capacity) -> Verdict {
    let (users, own) = (users(exam, capacity)?.value, own(exam, capacity.pool)?.value);
    let message =
        format!("Placeholders have priority {own} and a start has {users}, so a start cannot displace them.");
    found((own >= users).then(|| {
        Fault::with_command(capacity.pool.workload.reference(), message, set_priority(exam, capacity))
    }))
}

pub fn cannot_preempt(exam: &Exam, capacity: &Capacity) -> Verdict {
    if users(exam, capacity)?.preemption_policy != PreemptionPolicy::Never {
        return found([]);
    }
    let named = Some(capacity.start()?.spec.priority_class_name.as_str()).filter(|name| !name.is_empty());
    let default = exam.snapshot.all::<PriorityClass>()?.into_iter().find(|class| class.global_default);
    let class = named.or(default.map(|class| class.metadata.name.as_str())).unwrap_or_default();
    let message = format!(
        "The pods that {} is for have preemptionPolicy: Never, so they wait instead of displacing a placeholder.",
        capacity.pool.path()
    );
    let advice = "Give them a class with preemptionPolicy: PreemptLowerPriority. Never belongs on the placeholder's own class.";
    found([Fault::with_advice(format!("PriorityClass {class}"), message, advice)])
}

pub fn global_default(exam: &Exam, capacity: &Capacity) -> Verdict {
    let class = applies_to(class(exam, capacity.pool)?)?;
    let name = &class.metadata.name;
    let message = format!(
        "It is the global default, so users' pods also get {} and cannot displace placeholders.",
        class.value
    );
    let fix = exam.patch(
        &ObjectRef::of(Kind::PriorityClass, &class.metadata),
        &serde_json::json!({"globalDefault": false}),
    );
    found(class.global_default.then(|| Fault::with_command(format!("PriorityClass {name}"), message, fix)))
}

pub fn stale<'a>(exam: &Exam<'a>, Capacity { pool, .. }: &Capacity<'a>) -> Verdict {
    applies_if(!is_being_changed(pool))?;
    let class = applies_to(class(exam, pool)?)?;
    let mut pods = pool.pods(exam.snapshot)?;
    pods.retain(|pod| {
        pod.is_active()
            && pod.spec.priority_class_name == class.metadata.name
            && pod.priority() != class.value
    });
    let listed = names(&pods, |pod| format!("{} ({})", pod.metadata.name, pod.priority()));
    let message =
        format!("Its class has value {}, but these placeholders keep an older one: {listed}.", class.value);
    let fix =
        exam.warmpool(["recreate-priorityclass", &class.metadata.name, "--value", &class.value.to_string()]);
    found((!pods.is_empty()).then(|| Fault::with_command(pool.workload.reference(), message, fix)))
}

pub fn below_cutoff(exam: &Exam, capacity: &Capacity) -> Verdict {
    let (own, cutoff) = (own(exam, capacity.pool), cutoff::cutoff(exam.snapshot, capacity.pool.spec()));
    let (own, cutoff) = (own?.value, applies_to(cutoff?)?);
    found(cutoff.fault(own).map(|fault| {
        let message = format!("A placeholder's priority {fault}.");
        Fault::with_command(capacity.pool.workload.reference(), message, set_priority(exam, capacity))
            .only(Severity::Warning, cutoff.is_assumed)
    }))
}
