//! Table tests of the rules, on saved objects. They need no cluster.

mod capacity;
mod engine;
mod layout;
mod plans;
mod release;

#[allow(dead_code, reason = "the tests of the commands use the rest")]
#[path = "../../tests/support/objects.rs"]
mod objects;
#[allow(dead_code, reason = "the tests of the commands use the rest")]
#[path = "../../tests/support/world.rs"]
mod world;

use std::sync::Arc;

use serde_json::{Value, json};

use self::objects::Manifest;
use self::world::World;
use crate::objects::{Kind, Object, ObjectRef, Timestamp};
use crate::snapshot::{Answer, Cause, Decided, Inquiry, Origin, Snapshot};

/// What one row of a table does to a healthy world.
type Spoil = fn(&mut World);

/// Runs the decision on a healthy world that has been spoiled so, in which the `forbidden` kind cannot be read.
fn decide<T>(spoil: Spoil, forbidden: Option<Kind>, decision: impl Fn(&Snapshot) -> T) -> Decided<T> {
    let mut world = World::healthy();
    spoil(&mut world);
    let with_kind = |(index, whole): (usize, Value)| {
        let kind =
            Kind::find(whole["apiVersion"].as_str().unwrap(), whole["kind"].as_str().unwrap()).unwrap();
        let whole = whole.with(json!({"metadata": {"uid": format!("uid-{index}")}}));
        (Arc::new(Object::read(kind, &whole).unwrap()), whole)
    };
    let all: Vec<(Arc<Object>, Value)> = world.objects().into_iter().enumerate().map(with_kind).collect();

    let (taken_at, namespace) = (Timestamp::now(), "default".into());
    let origin =
        Origin { taken_at, context: None, namespace, assumed_complete: false, target_flags: Vec::new() };
    let Ok(decided) = Snapshot::new(origin).settle(decision, |snapshot, wanted| {
        for query in wanted.queries {
            let found = all.iter().map(|(it, _)| it.clone()).filter(|it| it.kind() == query.kind);
            let refusal =
                (forbidden == Some(query.kind)).then(|| Answer::Unavailable(Cause::Forbidden("no".into())));
            snapshot.answer(query.clone(), refusal.unwrap_or(Answer::Read(found.collect())));
        }
        for inquiry in wanted.inquiries {
            let whole =
                all.iter().find(|(it, _)| inquiry == Inquiry::Whole(ObjectRef::of(it.kind(), it.metadata())));
            snapshot.answer_inquiry(inquiry, Ok(whole.map_or_default(|(_, whole)| whole.clone())));
        }
        Ok::<(), !>(())
    });
    decided
}
