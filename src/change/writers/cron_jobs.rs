//! The CronJobs whose commands, environment or scripts name an object.

use serde_json::Value;

use crate::objects::{Kind, Metadata, ObjectRef, raw};
use crate::snapshot::{Cause, Inquiry, Known, Snapshot};

/// A warning for each.
pub fn naming(snapshot: &Snapshot, object: &ObjectRef, live: &Value) -> Known<Vec<String>> {
    let within = |namespace: &str| snapshot.inquire(Inquiry::WholeList(Kind::CronJob, namespace.into()));
    let all = within("").or_else(|gap| match gap.cause {
        Cause::Forbidden(_) => within(&object.namespace),
        _ => Err(gap),
    })?;
    let labels = Metadata::of_whole(live).labels;
    let judge = |job: &Value| {
        let Metadata { namespace, name, .. } = Metadata::of_whole(job);
        let is_neighbour = namespace == object.namespace;
        let text = text_of(
            snapshot,
            &namespace,
            &job["spec"]["jobTemplate"]["spec"]["template"]["spec"],
            is_neighbour,
        )?;
        let has = |name: &str| raw::mentions(&text, name).next().is_some();
        let selects = has("--all") || labels.iter().any(|(key, value)| has(&format!("{key}={value}")));
        let reaches = is_neighbour || has(&object.namespace) || has(&format!("-n{}", object.namespace));
        let names_it =
            ((has(&object.name) || (has("scale") && selects)) && reaches) || resizes_any_pool(&text);
        let suspend = ["patch", "cronjob", &name, "-n", &namespace, "-p", r#"{"spec":{"suspend":true}}"#];
        Ok(names_it.then(|| {
            format!(
                "CronJob {namespace}/{name} can reach {object}, and may undo this change when it next runs ({}). To stop it: `{}`.",
                job["spec"]["schedule"].as_str().unwrap_or("?"),
                snapshot.kubectl(suspend)
            )
        }))
    };
    let active = all.as_array().into_iter().flatten().filter(|job| job["spec"]["suspend"] != true);
    let judged: Vec<Known<Option<String>>> = active.map(judge).collect();
    judged.into_iter().filter_map(Result::transpose).collect()
}

/// Its words, and the ConfigMaps that it uses. Those of other namespaces are read only if it runs kubectl.
fn text_of(snapshot: &Snapshot, namespace: &str, pod: &Value, is_neighbour: bool) -> Known<String> {
    let mut text = raw::words_of(pod).join("\n");
    if is_neighbour || pod.to_string().contains("kubectl") {
        let read = |name| snapshot.inquire(Inquiry::Whole(ObjectRef::new(Kind::ConfigMap, namespace, name)));
        for map in raw::config_maps_of(pod).into_iter().map(read).collect::<Vec<_>>() {
            let values =
                map?["data"].as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
            values.for_each(|value| text.extend(["\n", value]));
        }
    }
    Ok(text)
}

/// Whether it runs this plugin with no pool named.
fn resizes_any_pool(text: &str) -> bool {
    let words: Vec<&str> = text.split_whitespace().chain([";"]).collect();
    words.windows(3).any(|words| {
        words[0].ends_with("warmpool")
            && matches!(words[1], "pause" | "resume" | "scale")
            && !words[2].starts_with(char::is_alphanumeric)
    })
}
