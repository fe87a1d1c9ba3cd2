//! The priority that admission gives a pod, and whom it can then preempt.

use serde::Serialize;

use crate::objects::{PodSpec, PreemptionPolicy, PriorityClass};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Priority {
    pub value: i32,
    pub preemption_policy: PreemptionPolicy,
}

impl Priority {
    pub fn of_class(class: &PriorityClass) -> Self {
        Self { value: class.value, preemption_policy: PreemptionPolicy::of(&class.preemption_policy) }
    }

    /// What admission has already written into a pod.
    pub fn stamped_on(spec: &PodSpec) -> Option<Self> {
        Some(Self { value: spec.priority?, preemption_policy: PreemptionPolicy::of(&spec.preemption_policy) })
    }

    /// What a new pod of this class gets, or `None` if the class is missing. No name means the default.
    pub fn admitted(class_name: &str, classes: &[&PriorityClass]) -> Option<Self> {
        match class_name {
            "" => Some(Self::by_default(classes)),
            name => {
                classes.iter().find(|class| class.metadata.name == name).map(|class| Self::of_class(class))
            }
        }
    }

    /// What a pod that names no class gets.
    pub fn by_default(classes: &[&PriorityClass]) -> Self {
        let default = classes.iter().filter(|class| class.global_default).min_by_key(|class| class.value);
        let none = Self { value: 0, preemption_policy: PreemptionPolicy::PreemptLowerPriority };
        default.map_or(none, |class| Self::of_class(class))
    }

    pub fn can_preempt(self) -> bool {
        self.preemption_policy != PreemptionPolicy::Never
    }

    pub fn preempts(self, victim: i32) -> bool {
        self.can_preempt() && self.value > victim
    }
}
