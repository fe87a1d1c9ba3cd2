//! The command-line flags of CPA, Cluster Autoscaler and the Workspace operator.

use std::collections::BTreeMap;

use super::image::Image;
use super::pod_spec::{Container, PodSpec};

/// A program whose flags we read.
#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Cpa,
    ClusterAutoscaler,
    WorkspaceOperator,
}

pub const REGISTRY_FLAG: &str = "application-images-registry";

impl Program {
    fn name(self) -> &'static str {
        match self {
            Self::Cpa => "cluster-proportional-autoscaler",
            Self::ClusterAutoscaler => "cluster-autoscaler",
            Self::WorkspaceOperator => "jupyter-k8s-controller",
        }
    }

    fn flags_with_values(self) -> &'static [&'static str] {
        match self {
            Self::Cpa => {
                &["target", "configmap", "namespace", "nodelabels", "default-params", "poll-period-seconds"]
            }
            Self::WorkspaceOperator => &[REGISTRY_FLAG],
            Self::ClusterAutoscaler => &[
                "expendable-pods-priority-cutoff",
                "namespace",
                "status-config-map-name",
                "scale-down-unneeded-time",
                "scale-down-delay-after-add",
                "scale-down-utilization-threshold",
                "cores-total",
                "memory-total",
                "scale-down-gpu-utilization-threshold",
            ],
        }
    }

    fn switches(self) -> &'static [&'static str] {
        match self {
            Self::Cpa | Self::WorkspaceOperator => &[],
            Self::ClusterAutoscaler => &[
                "scale-down-enabled",
                "write-status-configmap",
                "ignore-daemonsets-utilization",
                "ignore-mirror-pods-utilization",
                "skip-nodes-with-local-storage",
                "skip-nodes-with-custom-controller-pods",
            ],
        }
    }

    fn run_by(container: &Container) -> Option<Self> {
        let image = Image::new(&container.image).base_name();
        let words = || container.command.iter().chain(&container.args);
        let executable = container.command.first().and_then(|path| path.rsplit('/').next());
        // Mirrors rename images, and CPA cannot run without these two flags.
        let has = |flag| words().any(|word| word.contains(flag));
        let cpa_flags =
            has("--target") && has("--configmap") && !image.contains("vertical") && !image.contains("cpvpa");
        if image.starts_with(Self::Cpa.name()) || executable == Some(Self::Cpa.name()) || cpa_flags {
            return Some(Self::Cpa);
        }
        if image == Self::WorkspaceOperator.name() || has(REGISTRY_FLAG) {
            return Some(Self::WorkspaceOperator);
        }
        let name = Self::ClusterAutoscaler.name();
        (executable == Some(name) || (image == name && executable.is_none_or(|path| path.ends_with("sh"))))
            .then_some(Self::ClusterAutoscaler)
    }

    /// The flags of each container of this slimmed template that runs the program.
    pub fn flags_in(self, spec: &PodSpec) -> impl Iterator<Item = Flags<'_>> {
        spec.lasting_containers().filter(move |container| container.command == [self.name()]).map(
            |container| {
                Flags(
                    container.args.iter().filter_map(|arg| arg.strip_prefix("--")?.split_once('=')).collect(),
                )
            },
        )
    }
}

#[derive(Clone, Debug)]
pub struct Flags<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Flags<'a> {
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).copied()
    }
}

/// A known program's command, and its known flags as `--name=value` with variables filled in.
pub fn known_command_line(container: &Container, namespace: &str) -> Option<(Vec<String>, Vec<String>)> {
    let program = Program::run_by(container)?;
    let mut variables = BTreeMap::new();
    for variable in &container.env {
        match &variable.value_from {
            None => variables.insert(variable.name.as_str(), expand(&variable.value, &variables)),
            Some(source) if source.field_ref.field_path == "metadata.namespace" => {
                variables.insert(&variable.name, namespace.into())
            }
            Some(_) => variables.remove(variable.name.as_str()),
        };
    }
    let mut flags = BTreeMap::new();
    if let Some(namespace) = variables.get("MY_POD_NAMESPACE").filter(|_| program == Program::Cpa) {
        flags.insert("namespace".to_owned(), namespace.clone());
    }
    let mut words = words_of(container).into_iter();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--") else { continue };
        let (name, value) =
            flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value.to_owned())));
        let value = if program.flags_with_values().contains(&name) {
            value.or_else(|| words.next())
        } else {
            program.switches().contains(&name).then(|| value.unwrap_or("true".into()))
        };

        flags.extend(value.map(|value| (name.to_owned(), expand(&value, &variables))));
    }
    Some((
        vec![program.name().into()],
        flags.iter().map(|(name, value)| format!("--{name}={value}")).collect(),
    ))
}

/// Fills in each `$(NAME)` once, as the kubelet does. `$$` is a `$`, and an unknown name stays as it is.
fn expand(text: &str, variables: &BTreeMap<&str, String>) -> String {
    // Chained variables can grow without end, and no flag that is read is so long.
    const LONGEST: usize = 4096;
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        let reference = after.strip_prefix('(').and_then(|it| it.split_once(')'));
        let value =
            reference.and_then(|(name, _)| variables.get(name)).filter(|it| done.len() + it.len() <= LONGEST);
        done += before;
        match (reference, value) {
            (Some((_, later)), Some(value)) => (done, rest) = (done + value, later),
            (Some((name, later)), None) => (done, rest) = (done + "$(" + name + ")", later),
            (None, _) if after.starts_with('(') => return done + "$" + after,
            (None, _) => (done, rest) = (done + "$", after.trim_prefix('$')),
        }
    }
    done + rest
}

/// The container's arguments, or the words of its script when it is started through `sh -c`.
fn words_of(container: &Container) -> Vec<String> {
    let words: Vec<String> = container.command.iter().chain(&container.args).cloned().collect();
    match words.as_slice() {
        [shell, option, script, ..] if shell.ends_with("sh") && option.ends_with('c') => {
            shlex::split(script).unwrap_or_default()
        }
        _ => words,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kept(container: serde_json::Value) -> Option<Vec<String>> {
        known_command_line(&serde_json::from_value(container).unwrap(), "home").map(|(_, args)| args)
    }

    #[test]
    fn reads_flags_as_pflag_does() {
        let args = kept(json!({
            "image": "mirror.example/cpa:1",
            "command": ["/cpa", "--target", "deployment/old", "--secret=x"],
            "args": ["--configmap=$(MAP)", "--target=Deployment/a, deployment/b", "--v", "2"],
            "env": [
                {"name": "MAP", "value": "params"},
                {"name": "MY_POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            ],
        }));
        assert_eq!(
            args.unwrap(),
            ["--configmap=params", "--namespace=home", "--target=Deployment/a, deployment/b"]
        );
    }

    #[test]
    fn variables_are_filled_in_as_the_kubelet_does_and_within_a_bound() {
        let set = |name: &str, value: &str| json!({"name": name, "value": value});
        let map = |value: &str, env: Vec<_>| {
            kept(json!({"image": "cluster-proportional-autoscaler", "args": ["--configmap", value], "env": env})).unwrap().remove(0)
        };
        let env = vec![set("A", "$(B)"), set("B", "b"), set("C", "$(B)$(A)")];
        assert_eq!(map("$(A) $(C) $$(B) $(D) $B $(", env), "--configmap=$(B) b$(B) $(B) $(D) $B $(");
        let chain = (1..40).map(|it| set(&format!("V{it}"), &format!("$(V{})", it - 1).repeat(10)));
        assert!(map("$(V39)$(V39)", [set("V0", "x")].into_iter().chain(chain).collect()).len() < 5000);
    }

    #[test]
    fn looks_inside_a_shell_script() {
        let script = "exec /cpa --target=deployment/a \\\n --configmap 'c' --namespace=n";
        let args = kept(json!({"image": "cpa", "command": ["/bin/sh", "-c"], "args": [script]}));
        assert_eq!(args.unwrap(), ["--configmap=c", "--namespace=n", "--target=deployment/a"]);
    }

    #[test]
    fn other_programs_keep_nothing() {
        assert_eq!(kept(json!({"image": "app", "args": ["--target=x", "--password=y"]})), None);
        assert_eq!(kept(json!({"image": "x", "command": ["cluster-autoscaler-operator"]})), None);
    }
}
