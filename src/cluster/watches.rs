//! Feeds the engine with what admission must not or cannot see.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams, WatchEvent, WatchParams},
    runtime::{utils::Backoff, watcher::Event},
};

use super::{
    api::{self, Failure, bounded},
    context::Cluster,
};
use crate::{
    json::Document,
    source::watch::write_of,
    write::{Body, guess_resource},
};

impl Cluster {
    /// A cluster may hold hundreds of thousands of Events, so they are never listed: the watch starts from now.
    pub(super) async fn watch_events(self: Arc<Self>) {
        let events = Api::all_with(self.client.clone(), &api::resource("", "v1", "Event", "events"));
        let (mut version, mut pauses) = (None, api::backoff());
        loop {
            match self.relay_events(&events, &mut version).await {
                Ok(()) => pauses.reset(),
                // What was missed is lost, and that is safe: the next write of an Event carries its count.
                Err(expired) if expired.is(410) || expired.is(504) => version = None,
                Err(failure) => {
                    self.guard.set_health("watch-events", Err(format!("{failure}, or pass --watch-events=false")))
                }
            }
            tokio::time::sleep(pauses.next().unwrap_or(api::RETRY)).await;
        }
    }

    async fn relay_events(&self, events: &Api<DynamicObject>, version: &mut Option<String>) -> Result<(), Failure> {
        if version.is_none() {
            *version = bounded(events.list_metadata(&ListParams::default().limit(1))).await?.metadata.resource_version;
        }
        let Some(start) = version.clone() else { return Ok(()) };
        let mut stream =
            bounded(events.watch(&WatchParams::default().timeout(api::WATCH_SECONDS), &start)).await?.boxed();
        self.guard.set_healthy("watch-events");
        while let Some(change) = stream.try_next().await? {
            *version = match change {
                WatchEvent::Added(event) | WatchEvent::Modified(event) => {
                    let document = document_of(&event);
                    self.guard.observe(
                        &write_of("events", "v1", None, Body::of(document.root()), None),
                        self.guard.clock.now(),
                    );
                    event.resource_version()
                }
                WatchEvent::Deleted(expired) => expired.resource_version(),
                WatchEvent::Bookmark(bookmark) => Some(bookmark.metadata.resource_version),
                WatchEvent::Error(status) => return Err(Failure::Status(status.code, status.message)),
            };
        }
        Ok(())
    }

    /// The API server sends no review for these, and fights over them are common.
    pub(super) async fn watch_webhook_configurations(self: Arc<Self>, kind: &'static str, task: &'static str) {
        let resource = api::resource("admissionregistration.k8s.io", "v1", kind, &guess_resource(kind));
        // Each object as last seen, and the manager that last changed it.
        let mut known: HashMap<String, (Document, Option<String>)> = HashMap::new();
        let handle = |event: Event<DynamicObject>| {
            let (mut object, is_deleted, is_write) = match event {
                Event::Init => return known.clear(),
                Event::InitDone => return,
                Event::InitApply(object) => (object, false, false),
                Event::Apply(object) => (object, false, true),
                Event::Delete(object) => (object, true, true),
            };
            // A list's items come without their type.
            object.types = Some(kube::api::TypeMeta { api_version: resource.api_version.clone(), kind: kind.into() });
            let (document, previous) = (document_of(&object), known.remove(&object.name_any()));
            let (old, new) = if is_deleted {
                (Some(&document), None)
            } else {
                (previous.as_ref().map(|(old, _)| old), Some(&document))
            };
            let [old, new] = [old, new].map(|side| side.and_then(|document| Body::of(document.root())));
            let write = write_of(
                &resource.plural,
                &resource.api_version,
                old,
                new,
                previous.as_ref().and_then(|(_, manager)| manager.as_deref()),
            );
            if is_write {
                self.guard.observe(&write, self.guard.clock.now());
            }
            let manager = write.manager.map(|(manager, _)| manager.into_owned());
            if !is_deleted {
                known.insert(object.name_any(), (document, manager));
            }
        };
        self.follow(task, Api::all_with(self.client.clone(), &resource), "", handle).await;
    }

    /// Nothing is refused in these, and their deletion may have begun before this replica led.
    pub(super) async fn watch_terminating_namespaces(self: Arc<Self>) {
        let mut names = BTreeSet::new();
        let handle = |event: Event<Namespace>| {
            match event {
                Event::Init => return names.clear(),
                Event::InitApply(namespace) => {
                    names.insert(namespace.name_any());
                    return;
                }
                Event::Apply(namespace) => _ = names.insert(namespace.name_any()),
                Event::Delete(namespace) => _ = names.remove(&namespace.name_any()),
                Event::InitDone => {}
            }
            self.guard.engine.lock().exemptions().set_terminating(names.iter().cloned(), self.guard.clock.now());
        };
        self.follow("watch-namespaces", Api::all(self.client.clone()), "status.phase=Terminating", handle).await;
    }

    /// Definitions are large, so only those of resources that get scaled are read.
    pub(super) async fn fetch_definitions(self: Arc<Self>) {
        let definitions = Api::<DynamicObject>::all_with(
            self.client.clone(),
            &api::resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions"),
        );
        let mut wanted = std::collections::VecDeque::new();
        loop {
            tokio::time::sleep(api::RETRY / 4).await;
            wanted.extend(self.guard.engine.lock().catalog().take_wanted());
            let Some(name) = wanted.pop_front() else { continue };
            let fetched = bounded(definitions.get_opt(&name)).await;
            self.guard.set_health("read-definitions", fetched.as_ref().map(drop));
            match fetched {
                Ok(definition) => definition
                    .iter()
                    .map(document_of)
                    .for_each(|definition| self.guard.engine.lock().catalog().learn_definition(definition.root())),
                Err(_) => {
                    wanted.push_back(name);
                    tokio::time::sleep(30 * api::RETRY).await;
                }
            }
        }
    }
}

fn document_of(object: &DynamicObject) -> Document {
    Document::from_json(&serde_json::json!(object))
}
