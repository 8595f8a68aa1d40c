//! The selectors of a namespace's workloads, for naming the one that takes another's pods for its own.

use crate::{
    key::ObjectKey,
    store::Kept,
    write::{Body, Labels, Selector, labels_of},
};

const MAX_WORKLOADS: usize = 128;
/// A larger selector, with its pods' labels, is not remembered.
const MAX_BYTES: usize = 4096;

/// The workloads of one namespace.
#[derive(Default)]
pub struct Workloads(Vec<Workload>);

pub struct Workload {
    key: ObjectKey,
    name: String,
    selector: Selector,
    pod_labels: Labels,
    bytes: usize,
}

impl Workload {
    /// `None` for an object that has no selector and pod template.
    pub fn of(key: ObjectKey, body: &Body<'_>, name: impl FnOnce() -> String) -> Option<Self> {
        let selector = body.value.at(&["spec", "selector"])?;
        let pod_labels = body.value.at(&["spec", "template", "metadata", "labels"])?;
        let bytes = Some(selector.raw().len() + pod_labels.raw().len()).filter(|bytes| *bytes <= MAX_BYTES)?;
        let selector = Selector::of(selector)?;
        Some(Self { key, name: name(), selector, pod_labels: labels_of(Some(pod_labels)), bytes: 8 * bytes + 256 })
    }
}

impl Workloads {
    pub fn remember(&mut self, workload: Workload) {
        self.forget(workload.key);
        if self.0.len() == MAX_WORKLOADS {
            self.0.remove(0);
        }
        self.0.push(workload);
    }

    pub fn forget(&mut self, key: ObjectKey) {
        self.0.retain(|workload| workload.key != key);
    }

    /// A workload outside `family` that selects the family's pods. An eviction does not carry the pod's labels.
    pub fn overlapping(&self, family: &[ObjectKey], pod_labels: Option<&Labels>) -> Option<String> {
        let labels = pod_labels.or_else(|| {
            self.0.iter().find(|workload| family.contains(&workload.key)).map(|workload| &workload.pod_labels)
        })?;
        self.0
            .iter()
            .find(|workload| !family.contains(&workload.key) && workload.selector.matches(labels))
            .map(|workload| workload.name.clone())
    }
}

impl Kept for Workloads {
    fn heap_bytes(&self) -> usize {
        self.0.iter().map(|workload| size_of::<Workload>() + workload.bytes).sum()
    }
}
