//! Finds the kinds that exist and that no review will come for, so that silence is not taken for health.

use std::{sync::Arc, time::Duration};

use super::{
    api::{Failure, bounded},
    context::Cluster,
};
use crate::write::qualified;

const EVERY: Duration = Duration::from_secs(120);

impl Cluster {
    pub(super) async fn survey_coverage(self: Arc<Self>) {
        loop {
            // The configuration may have another name, and this is only for the page, so a failure is no problem.
            let survey = self.unwatched().await;
            let pause = if survey.is_ok() { EVERY } else { EVERY / 12 };
            *self.guard.unwatched.lock() = survey.unwrap_or_default();
            tokio::time::sleep(pause).await;
        }
    }

    async fn unwatched(&self) -> Result<Vec<String>, Failure> {
        let configuration = bounded(self.webhook_configurations().get(&self.settings.name)).await?;
        let rules: Vec<_> =
            configuration.webhooks.into_iter().flatten().flat_map(|webhook| webhook.rules).flatten().collect();
        let lists = |list: &Option<Vec<String>>, name: &str| {
            list.iter().flatten().any(|entry| [name, "*", "*/*"].contains(&entry.as_str()))
        };
        let is_watched = |group: &str, resource: &str| {
            resource.ends_with("webhookconfigurations")
                || (resource == "events" && self.settings.watches_events)
                || rules.iter().any(|rule| lists(&rule.api_groups, group) && lists(&rule.resources, resource))
        };
        let mut groups = bounded(self.client.list_core_api_versions_aggregated()).await?.items;
        groups.extend(bounded(self.client.list_api_groups_aggregated()).await?.items);
        let mut unwatched = Vec::new();
        for group in groups {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            let writable = group
                .versions
                .into_iter()
                .flat_map(|version| version.resources)
                .filter(|resource| resource.verbs.iter().any(|verb| verb == "update"));
            unwatched.extend(
                writable
                    .filter_map(|resource| resource.resource)
                    .filter(|resource| !is_watched(&name, resource))
                    .map(|resource| qualified(&name, &resource).to_string()),
            );
        }
        unwatched.sort();
        unwatched.dedup();
        Ok(unwatched)
    }
}
