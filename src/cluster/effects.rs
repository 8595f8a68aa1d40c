//! Events, and the annotation on objects.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::{
        authorization::v1::ResourceAttributes,
        core::v1::{ConfigMap, Event, EventSource, ObjectReference},
    },
    apimachinery::pkg::apis::meta::v1 as meta,
    jiff::Timestamp,
};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch},
};
use serde_json::json;

use super::{
    api::{self, Failure, bounded},
    context::Cluster,
};
use crate::{
    finding::{Notice, NoticeKind, Resolution},
    policy::Mode,
    product::{FINDING_ANNOTATION, NAME},
    server::Effect,
    text::{hash_of, printable, shortened},
    write::ObjectRef,
};

/// At most five writes a second.
const PACE: Duration = Duration::from_millis(200);
const MAX_NOTE: usize = 1024;

pub(super) struct Note<'a> {
    pub reason: &'a str,
    pub is_warning: bool,
    pub text: &'a str,
    /// Goes into the Event's name.
    pub serial: u64,
}

impl Cluster {
    pub(super) async fn apply_effects(self: Arc<Self>) {
        let mut effects = self.effects.lock().await;
        while let Some(effect) = effects.recv().await {
            match effect {
                Effect::Notice(notice) => self.apply(&notice).await,
                Effect::BreakerTripped => self.publish_trip().await,
            }
            tokio::time::sleep(PACE).await;
        }
    }

    async fn apply(&self, Notice { kind, finding }: &Notice) {
        let reason = match kind {
            NoticeKind::Opened => "ChurnDetected",
            NoticeKind::Worsened if finding.rejected > 0 => "ChurnThrottled",
            NoticeKind::Worsened => "ChurnWorsened",
            NoticeKind::Resolved => "ChurnResolved",
            NoticeKind::Annotate(object) => {
                // The uid keeps the mark off a successor of the same name.
                let patch = json!({"metadata": {"uid": object.uid, "annotations": {FINDING_ANNOTATION: finding.id}}});
                return self.patch(object, Patch::Merge(patch)).await;
            }
            NoticeKind::Unannotate(object) => {
                let path = format!("/metadata/annotations/{}", FINDING_ANNOTATION.replace('/', "~1"));
                let patch = serde_json::from_value(
                    json!([{"op": "test", "path": path, "value": finding.id}, {"op": "remove", "path": path}]),
                );
                return self.patch(object, Patch::Json(patch.unwrap_or_default())).await;
            }
        };
        let is_warning = *kind != NoticeKind::Resolved;
        let text = format!(
            "{}: {} {}",
            finding.id,
            finding.summary(),
            match finding.resolution {
                None => &finding.hint,
                Some(Resolution::Stopped) => "It has stopped.",
                Some(Resolution::Slowed | Resolution::Ignored | Resolution::Unseen) => "",
            }
        );
        let serial = hash_of([&finding.id, reason, &self.guard.clock.now().to_string()]);
        if !self.coverage.lock().leaves_out(namespace_of_events(&finding.object)) {
            self.publish(&finding.object, Note { reason, is_warning, text: &text, serial }).await;
        }
    }

    async fn patch(&self, object: &ObjectRef, patch: Patch<serde_json::Value>) {
        // The mode may have changed while this was queued.
        if self.guard.mode() == Mode::Audit {
            return;
        }
        let resource = api::resource(&object.group, &object.version, &object.kind, &object.resource);
        let objects: Api<DynamicObject> = match object.namespace.as_str() {
            "" => Api::all_with(self.client.clone(), &resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &resource),
        };
        let outcome = bounded(objects.patch_metadata(&object.name, &api::patch(), &patch)).await;
        // The chart grants this right for ConfigMaps whenever it is wanted, and withholds it for some kinds on purpose.
        let usual = ResourceAttributes {
            resource: Some("configmaps".into()),
            verb: Some("patch".into()),
            ..Default::default()
        };
        if outcome.as_ref().is_err_and(|failure| failure.is(403))
            && matches!(api::may(&self.client, None, usual).await, Ok(true))
        {
            return self.guard.metrics.drop_effect("annotation");
        }
        // The object is gone or replaced, or someone has removed the annotation already.
        self.conclude("annotate-objects", "annotation", outcome.map(drop), &[404, 409, 422]);
    }

    async fn publish_trip(&self) {
        let Some((namespace, name)) = &self.settings.policy else { return };
        if let Ok(configmap) = bounded(Api::<ConfigMap>::namespaced(self.client.clone(), namespace).get(name)).await {
            let text =
                "Too many users were being refused, so churnguard is in audit mode until the policy next changes.";
            let note =
                Note { reason: "BreakerTripped", is_warning: true, text, serial: self.guard.clock.now().0 as u64 };
            self.publish(&reference_to(&configmap), note).await;
        }
    }

    /// `kubectl describe` finds an Event by its object's uid.
    pub(super) async fn publish(&self, object: &ObjectRef, note: Note<'_>) {
        let (now, part) = (meta::Time(Timestamp::now()), |text: &str| (!text.is_empty()).then(|| text.to_owned()));
        let event = Event {
            metadata: meta::ObjectMeta { name: Some(format!("{NAME}.{:016x}", note.serial)), ..Default::default() },
            involved_object: ObjectReference {
                api_version: Some(object.api_version()),
                kind: part(&object.kind),
                namespace: part(&object.namespace),
                name: part(&object.name),
                uid: part(&object.uid),
                ..Default::default()
            },
            type_: part(if note.is_warning { "Warning" } else { "Normal" }),
            reason: part(note.reason),
            message: part(&shortened(&printable(note.text), MAX_NOTE)),
            source: Some(EventSource { component: part(NAME), host: None }),
            reporting_component: part(NAME),
            count: Some(1),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            ..Default::default()
        };
        let events = Api::<Event>::namespaced(self.client.clone(), namespace_of_events(object));
        self.conclude("publish-events", "event", bounded(events.create(&api::post(), &event)).await.map(drop), &[409]);
    }

    fn conclude(&self, task: &'static str, effect: &str, outcome: Result<(), Failure>, harmless: &[u16]) {
        let failure = outcome
            .err()
            .filter(|failure| !failure.is_namespace_gone() && !harmless.iter().any(|code| failure.is(*code)));
        if failure.is_some() {
            self.guard.metrics.drop_effect(effect);
        }
        // An outage would otherwise be reported until the next finding, long after its end. The watches report it.
        self.guard
            .set_health(task, failure.filter(|failure| matches!(failure, Failure::Status(..))).map_or(Ok(()), Err));
    }
}

fn namespace_of_events(object: &ObjectRef) -> &str {
    if object.namespace.is_empty() { "default" } else { &object.namespace }
}

pub(super) fn reference_to(configmap: &ConfigMap) -> ObjectRef {
    let [namespace, name, uid] = [configmap.namespace(), Some(configmap.name_any()), configmap.uid()]
        .map(|part| part.unwrap_or_default().into());
    ObjectRef {
        group: "".into(),
        version: "v1".into(),
        resource: "configmaps".into(),
        kind: "ConfigMap".into(),
        namespace,
        name,
        uid,
    }
}
