//! Asks a cluster which kinds it can watch, and finds those that a user named.

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;

use kube::Client;

use super::{
    api::{self, Failure, politely},
    login::{AccessError, Login},
};
use crate::write::{Kind, Selection, split_api_version};

const AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Discovery {
    /// Each in its preferred version, the core group first.
    pub kinds: Vec<Kind>,
    /// The API versions that did not answer, and why.
    pub unanswered: Vec<(String, Failure)>,
    pub requests: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("the cluster has no kind `{asked}` that can be watched; {advice}")]
pub struct UnknownKind {
    asked: String,
    advice: String,
}

impl Discovery {
    pub async fn of(login: &Login) -> Result<Self, AccessError> {
        Self::through(&login.client).await.map_err(|failure| login.explain(failure))
    }

    pub(super) async fn through(client: &Client) -> Result<Self, Failure> {
        let groups = politely(|| client.list_api_groups()).await?.groups;
        let versions = groups.into_iter().flat_map(|mut group| {
            group.versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
            group.versions.into_iter().map(|version| version.group_version)
        });
        let versions: Vec<_> = versions.collect();
        let list = |api_version: String| async move {
            let path = format!("/api{}/{api_version}", if api_version == "v1" { "" } else { "s" });
            (politely(|| client.request::<APIResourceList>(api::get(&path, "application/json"))).await, api_version)
        };
        let lists: Vec<_> =
            stream::iter(["v1".to_owned()].into_iter().chain(versions)).map(list).buffered(AT_ONCE).collect().await;

        let mut discovery = Self { requests: 1 + lists.len() as u64, ..Self::default() };
        for (list, api_version) in lists {
            match list {
                Ok(list) => discovery.add(&api_version, list),
                Err(failure) => discovery.unanswered.push((api_version, failure)),
            }
        }
        Ok(discovery)
    }

    fn add(&mut self, api_version: &str, list: APIResourceList) {
        let (group, _) = split_api_version(api_version);
        for resource in list.resources.into_iter().filter(|resource| resource.verbs.iter().any(|verb| verb == "watch"))
        {
            // The core group has the same Events.
            let is_known = group == "events.k8s.io"
                || self.kinds.iter().any(|kind| kind.group == group && kind.plural == resource.name);
            if !is_known && !resource.name.contains('/') {
                self.kinds.push(Kind {
                    group: group.into(),
                    api_version: api_version.into(),
                    kind: resource.kind,
                    is_metadata_only: group.is_empty() && resource.name == "secrets",
                    plural: resource.name,
                    short_names: resource.short_names.unwrap_or_default(),
                    is_namespaced: resource.namespaced,
                    name: None,
                });
            }
        }
    }

    /// A kind that is asked for by name is read whole, Secrets too.
    pub fn find(&self, selection: &Selection) -> Result<Kind, UnknownKind> {
        if let Some(kind) = self.kinds.iter().find(|kind| selection.picks(kind)) {
            return Ok(Kind { name: selection.name.clone(), is_metadata_only: false, ..kind.clone() });
        }
        let likeness = |kind: &&Kind| {
            kind.names().map(|name| (strsim::jaro_winkler(selection.word(), &name) * 1000.0) as u32).max()
        };
        let advice = match (self.kinds.iter().max_by_key(likeness), self.unanswered.first()) {
            (Some(nearest), _) if likeness(&nearest) >= Some(800) => format!("did you mean `{}`?", nearest.qualified()),
            (_, Some((api_version, _))) => format!("it may be in {api_version}, which does not answer"),
            _ => "`kubectl api-resources` lists them".into(),
        };
        Err(UnknownKind { asked: selection.kind.clone(), advice })
    }
}
