//! Watches the policy's ConfigMap. A mounted one would lag by a minute.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, runtime::watcher::Event};

use super::{
    api,
    context::Cluster,
    effects::{Note, reference_to},
};
use crate::{
    policy::{CONFIGMAP_KEY, PAUSE_ANNOTATION, Policy},
    text::hash_of,
    yaml::{Mistake, Place},
};

impl Cluster {
    pub(super) async fn follow_policy(self: Arc<Self>) {
        let Some((namespace, name)) = &self.settings.policy else { return };
        let source = format!("ConfigMap {namespace}/{name}");
        let (mut is_listed, mut has_loaded) = (false, false);
        let handle = |event| {
            match event {
                Event::Init => return is_listed = false,
                Event::InitApply(configmap) | Event::Apply(configmap) => {
                    is_listed = true;
                    self.load_policy(&source, &configmap);
                }
                Event::InitDone if is_listed => {}
                Event::InitDone | Event::Delete(_) => self.guard.load_policy(&source, None, false),
            }
            if !std::mem::replace(&mut has_loaded, true) {
                self.started();
            }
        };
        api::follow(
            &self.guard,
            "watch-policy",
            Api::<ConfigMap>::namespaced(self.client.clone(), namespace),
            &format!("metadata.name={name}"),
            handle,
        )
        .await;
    }

    fn load_policy(self: &Arc<Self>, source: &str, configmap: &ConfigMap) {
        let is_paused = configmap
            .annotations()
            .get(PAUSE_ANNOTATION)
            .is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
        // kubectl puts a file that is not UTF-8 under binaryData.
        let binary = || configmap.binary_data.as_ref()?.get(CONFIGMAP_KEY).map(|bytes| &bytes.0[..]);
        let text =
            configmap.data.as_ref().and_then(|data| data.get(CONFIGMAP_KEY)).map(String::as_bytes).or_else(binary);
        let missing = || {
            Err(Mistake {
                place: Place::START,
                message: format!("it has no key `{CONFIGMAP_KEY}`; put the policy there"),
            })
        };
        let (parsed, previous) = (text.map_or_else(missing, Policy::parse), self.guard.policy.load().error.clone());
        self.guard.load_policy(source, Some(parsed), is_paused);

        if let Some(error) = self.guard.policy.load().error.clone().filter(|error| Some(error) != previous.as_ref()) {
            // Every replica sees the edit and picks the same name, so one Event is stored.
            let serial = hash_of([configmap.uid(), configmap.resource_version()].iter().flatten().map(String::as_str));
            let (cluster, object) = (self.clone(), reference_to(configmap));
            tokio::spawn(async move {
                cluster.publish(&object, Note { reason: "InvalidPolicy", is_warning: true, text: &error, serial }).await
            });
        }
    }
}
