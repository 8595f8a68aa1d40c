//! Which namespaces and kinds churnguard is to see, as far as the cluster has told it.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt, core::PartialObjectMeta, runtime::watcher::Event};

use super::{
    api,
    context::Cluster,
    registration::{Namespaces, bare_labels},
};

impl Cluster {
    /// Follows their labels, and which are being deleted: that may have begun before this replica led.
    pub(super) async fn watch_namespaces(self: Arc<Self>) {
        let (mut listed, mut terminating) = (Namespaces::new(), BTreeSet::new());
        let handle = |event: Event<PartialObjectMeta<Namespace>>| {
            match event {
                Event::Init => return (listed, terminating) = Default::default(),
                Event::InitApply(namespace) => {
                    terminating.extend(namespace.metadata.deletion_timestamp.as_ref().map(|_| namespace.name_any()));
                    listed.insert(namespace.name_any(), namespace.metadata.labels.unwrap_or_default());
                    return;
                }
                Event::InitDone => {
                    self.coverage.lock().namespaces = std::mem::take(&mut listed);
                    self.knows_namespaces.cancel();
                }
                Event::Apply(namespace) => {
                    let name = namespace.name_any();
                    terminating.extend(namespace.metadata.deletion_timestamp.map(|_| name.clone()));
                    let mut coverage = self.coverage.lock();
                    let was_left_out = coverage.leaves_out(&name);
                    coverage.namespaces.insert(name.clone(), namespace.metadata.labels.unwrap_or_default());
                    if coverage.leaves_out(&name) != was_left_out {
                        self.guard.lookout.wants_probe.notify_one();
                    }
                }
                Event::Delete(namespace) => {
                    terminating.remove(&namespace.name_any());
                    self.coverage.lock().namespaces.remove(&namespace.name_any());
                }
            }
            self.guard.engine.lock().exemptions().set_terminating(terminating.iter().cloned(), self.guard.clock.now());
        };
        api::follow(&self.guard, "watch-namespaces", Api::all(self.client.clone()), "", handle).await;
    }

    /// Without the right to list them, `default` stands for all.
    pub(super) fn namespaces(&self) -> Namespaces {
        let known = Some(self.coverage.lock().namespaces.clone()).filter(|known| !known.is_empty());
        known.unwrap_or_else(|| [("default".into(), bare_labels("default"))].into())
    }
}
