//! A cluster for one test. Control planes are emptied and used again, since one takes seconds to start.

use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::plugin::{Plugin, Ran};
use crate::support::api::{Api, each, name_of};
use crate::support::control_plane::ControlPlane;
use crate::support::objects::{self, Manifest};
use crate::support::stand_ins::{self, StandIn};
use crate::support::{crds, until};

static IDLE: Mutex<Vec<ControlPlane>> = Mutex::new(Vec::new());

/// What is emptied between tests, owners before what they own.
const LISTS: [&str; 22] = [
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies",
    "/apis/batch/v1/cronjobs",
    "/apis/batch/v1/jobs",
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/statefulsets",
    "/apis/apps/v1/daemonsets",
    "/apis/apps/v1/replicasets",
    "/api/v1/pods",
    "/api/v1/nodes",
    "/api/v1/resourcequotas",
    "/api/v1/limitranges",
    "/api/v1/secrets",
    "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3Dkubectl-warmpool-agent",
    "/api/v1/persistentvolumeclaims",
    "/apis/policy/v1/poddisruptionbudgets",
    "/apis/autoscaling/v2/horizontalpodautoscalers",
    "/apis/scheduling.k8s.io/v1/priorityclasses",
    "/api/v1/configmaps",
    "/api/v1/persistentvolumes",
    "/apis/node.k8s.io/v1/runtimeclasses",
    "/apis/storage.k8s.io/v1/storageclasses",
];

pub struct Cluster {
    plane: Option<ControlPlane>,
    stand_ins: Vec<StandIn>,
    is_reusable: AtomicBool,
    created: Mutex<Vec<Value>>,
    /// How many audit events belong to earlier tests.
    audited: usize,
}

impl Cluster {
    /// An empty cluster with the custom resources installed.
    pub fn new() -> Self {
        let idle = IDLE.lock().unwrap().pop();
        Self::on(idle.unwrap_or_else(with_crds), true)
    }

    /// A cluster that no other test has used or will use.
    pub fn pristine() -> Self {
        Self::on(with_crds(), false)
    }

    /// In Kubernetes 1.30, taint eviction needs an index of pods that only the node lifecycle controller builds.
    pub fn with_taint_eviction() -> Self {
        Self::on(ControlPlane::start_with_controllers(crds::install, ",nodelifecycle"), false)
    }

    pub fn without_crds() -> Self {
        Self::on(ControlPlane::start_with(|_| {}), false)
    }

    pub fn on(plane: ControlPlane, is_reusable: bool) -> Self {
        let stand_ins = vec![stand_ins::kubelet(&plane.api)];
        Self {
            audited: plane.audit().len(),
            plane: Some(plane),
            stand_ins,
            is_reusable: is_reusable.into(),
            created: Mutex::default(),
        }
    }

    pub fn with_workspaces(mut self) -> Self {
        self.stand_ins.push(stand_ins::workspace_controller(&self));
        self
    }

    /// Stops the fake kubelet and controllers, whose polling takes half a core, for a test that only reads.
    pub fn without_fake_controllers(mut self) -> Self {
        self.stand_ins.clear();
        self
    }

    pub fn plane(&self) -> &ControlPlane {
        self.plane.as_ref().unwrap()
    }

    #[track_caller]
    pub fn add(&self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            let created = self.create(&object);
            // The server goes on applying a policy for a moment after it is deleted.
            self.is_reusable.fetch_and(object["kind"] != "ValidatingAdmissionPolicy", SeqCst);
            if object["apiVersion"] == "rbac.authorization.k8s.io/v1" || object["kind"] == "ServiceAccount" {
                self.created.lock().unwrap().push(created);
            }
        }
    }

    /// Warm nodes `warm-0`, `warm-1`... of 8 CPUs, and the pool `cpu` with a Ready 4-CPU placeholder on each.
    pub fn add_ready_pool(&self, replicas: i32) -> Value {
        self.add_nodes(replicas);
        self.add([objects::placeholder_class()]);
        self.add_ready(objects::pool("cpu", replicas, "4"))
    }

    pub fn add_nodes(&self, count: i32) {
        self.add((0..count).map(|index| objects::warm_node(&format!("warm-{index}"), 8)));
    }

    #[track_caller]
    pub fn add_ready(&self, workload: Value) -> Value {
        self.create(&workload);
        self.wait_ready(&workload, workload["spec"]["replicas"].as_i64().unwrap());
        workload
    }

    /// A running CPA named `cpa`, and its ConfigMap.
    pub fn add_cpa(&self, targets: &[&str], mode: &str, params: Value) -> [Value; 2] {
        let [cpa, map] = objects::cpa("cpa", targets, mode, params);
        self.add([objects::system_node(), map.clone()].into_iter().chain(objects::cpa_access("cpa")));
        [self.add_ready(cpa), map]
    }

    /// Lets `user` do what `rules` say: everywhere, or in the namespace that `role` names.
    pub fn allow(&self, user: &str, role: &str, rules: Value) {
        self.add(objects::grant(role, json!({"kind": "User", "name": user}), rules.clone()));
        let (rule, namespace) = (&rules[0], role.split_once('/').map(|(namespace, _)| namespace));
        let attributes = json!({"namespace": namespace, "group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0]});
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        until("the permission", || {
            self.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
                == true
        });
    }

    /// The plugin with an empty home folder. The arguments are split as a shell would.
    pub fn plugin(&self, arguments: &str) -> Plugin {
        Plugin::new(arguments).env("KUBECONFIG", self.plane().kubeconfig())
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.plugin(arguments).run()
    }

    /// The real kubectl, with the plugin on its PATH.
    pub fn kubectl(&self, arguments: &str) -> Ran {
        Plugin::kubectl(arguments).env("KUBECONFIG", self.plane().kubeconfig()).run()
    }

    /// The only pool's status.
    #[track_caller]
    pub fn pool_status(&self, flags: &str) -> Value {
        let status = self.run(&format!("status -o json {flags}")).exits(0).json();
        assert_eq!(status["pools"].as_array().unwrap().len(), 1, "{status}");
        status["pools"][0].clone()
    }

    /// The plugin's requests in this test, as `verb uri`.
    pub fn requests(&self) -> Vec<String> {
        let events = self.plane().audit().into_iter().skip(self.audited);
        events
            .map(|event| {
                format!("{} {}", event["verb"].as_str().unwrap(), event["requestURI"].as_str().unwrap())
            })
            .collect()
    }

    /// Those of them that could store something.
    pub fn writes(&self) -> Vec<String> {
        let is_harmless = |request: &String| {
            ["get ", "list ", "watch ", "dryRun=All", "reviews"].iter().any(|mark| request.contains(mark))
        };
        self.requests().into_iter().filter(|request| !is_harmless(request)).collect()
    }

    /// Refuses the writes to a resource for which the CEL expression is false, as a webhook would.
    pub fn refuse_unless(&self, group: &str, resource: &str, expression: &str, sample: &Value) {
        let version = "admissionregistration.k8s.io/v1";
        let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
        let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression, "message": "refused by policy"}]});
        self.add([
            objects::object(version, "ValidatingAdmissionPolicy", "guard").with_spec(policy),
            objects::object(version, "ValidatingAdmissionPolicyBinding", "guard")
                .with_spec(json!({"policyName": "guard", "validationActions": ["Deny"]})),
        ]);
        let path = format!("{}?dryRun=All", crate::support::api::collection_of(sample));
        until("the policy", || {
            self.try_send("POST", &path, sample).is_err_and(|error| error.contains("refused by policy"))
        });
    }

    pub fn replicas(&self, workload: &Value) -> i64 {
        self.get(workload)["spec"]["replicas"].as_i64().unwrap()
    }

    /// What people wrote in the objects, without what the server and controllers keep there.
    pub fn declared(&self, objects: &[&Value]) -> Vec<Value> {
        let moving = json!({"status": null, "metadata": {"generation": null, "resourceVersion": null, "managedFields": null}});
        objects.iter().map(|object| self.get(object).with(moving.clone())).collect()
    }

    /// No field of any object may be left with the plugin as its manager.
    #[track_caller]
    pub fn assert_nothing_owned(&self) {
        let more = [
            "/api/v1/namespaces",
            "/api/v1/serviceaccounts",
            "/apis/workspace.jupyter.org/v1alpha1/workspaces",
        ];
        // The agent's Lease is its own.
        for object in
            LISTS.iter().chain(&more).flat_map(|path| self.list(path)).filter(|it| it["kind"] != "Lease")
        {
            let mut entries = each(&object["metadata"]["managedFields"]);
            assert!(entries.all(|entry| entry["manager"] != "kubectl-warmpool"), "{:#}", object["metadata"]);
        }
    }

    /// Removes what a test may have made.
    pub fn clear(&self) {
        let is_built_in = |object: &Value| {
            ["system-", "kube-", "extension-apiserver"]
                .iter()
                .any(|prefix| name_of(object).starts_with(prefix))
                && matches!(object["kind"].as_str(), Some("PriorityClass" | "ConfigMap"))
        };
        self.created.lock().unwrap().drain(..).for_each(|object| self.delete(&object));
        until("an empty cluster", || {
            let mut is_empty = true;
            for path in crds::list_paths().chain(LISTS.map(String::from)) {
                for object in self.list(&path).iter().filter(|object| !is_built_in(object)) {
                    if object["metadata"]["finalizers"].is_array() {
                        drop(self.try_send(
                            "PATCH",
                            &crate::support::api::path_of(object),
                            &json!({"metadata": {"finalizers": null}}),
                        ));
                    }
                    self.delete(object);
                    is_empty = false;
                }
            }
            is_empty
        });
    }
}

fn with_crds() -> ControlPlane {
    let plane = ControlPlane::start_with(crds::install);
    // The scheduler is the last to come up.
    let (node, pod) = (objects::node("first", 1), objects::pod("default/first", "0"));
    let created = [&node, &pod].map(|object| plane.api.create(object));
    until("the scheduler", || plane.api.get(&pod)["spec"]["nodeName"].is_string());
    created.iter().for_each(|object| plane.api.delete(object));
    plane
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.plane().api
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stand_ins.clear();
        // `clear` knows only the permissions that the test itself made.
        let granted = |write: &String| write.starts_with("create /apis/rbac.");
        if self.is_reusable.load(SeqCst) && !std::thread::panicking() && !self.writes().iter().any(granted) {
            self.clear();
            IDLE.lock().unwrap().extend(self.plane.take());
        }
    }
}
