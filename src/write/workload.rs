//! What an object's own content says of its work: whether it is done, and what else it reads or scales.

use std::borrow::Cow;

use super::body::Body;
use crate::json::Value;

const MAX_REFERENCES: usize = 32;

impl<'a> Body<'a> {
    /// Whether it has run to its end. A pod that fails has not.
    pub fn has_finished(&self) -> bool {
        let Some(status) = self.value.get("status") else { return false };
        let is_end = |word: &str| {
            ["Succeeded", "Completed", "Complete", "Finished", "Shutdown"]
                .iter()
                .any(|end| end.eq_ignore_ascii_case(word))
        };
        status.children().any(|member| match member.raw_key() {
            b"phase" | b"state" => member.as_str().is_some_and(|word| is_end(&word)),
            b"completionTime" | b"completionTimestamp" | b"finishedAt" | b"terminationTime" => {
                member.as_str().is_some()
            }
            b"conditions" => member.children().any(|condition| {
                let kind = condition.string("type");
                (is_end(&kind) || kind == "Failed") && condition.string("status") == "True"
            }),
            _ => false,
        })
    }

    /// Whether it is a node, or stands for one.
    pub fn is_machine(&self) -> bool {
        [["status", "nodeInfo"], ["status", "nodeName"], ["status", "nodeRef"], ["status", "providerID"], ["spec", "providerID"]]
            .iter()
            .any(|keys| self.value.at(keys).is_some())
            // What only runs on a node names its own address there.
            && self.value.at(&["status", "address"]).is_none()
    }

    /// The resource and name of each Secret and ConfigMap that its pod template reads.
    pub fn mounts(&self) -> impl Iterator<Item = (&'static str, Cow<'a, str>)> {
        let pod = self.value.at(&["spec", "template", "spec"]);
        let items = move |key| pod.into_iter().flat_map(move |pod| pod.items(key));
        let projected =
            items("volumes").filter_map(|volume| volume.get("projected")).flat_map(|it| it.items("sources"));
        let variables = items("containers").chain(items("initContainers")).flat_map(|container| {
            container.items("envFrom").chain(container.items("env").filter_map(|variable| variable.get("valueFrom")))
        });
        let sources = items("volumes").chain(projected).chain(variables).flat_map(Value::children);
        let reference = |source: Value<'a>| {
            let resource = match source.raw_key() {
                key if key.starts_with(b"secret") => "secrets",
                key if key.starts_with(b"configMap") => "configmaps",
                _ => return None,
            };
            Some((resource, source.get("name").or(source.get("secretName"))?.as_str()?))
        };
        sources.filter_map(reference).take(MAX_REFERENCES)
    }

    /// What an autoscaler scales.
    pub fn scale_target(&self) -> Option<Value<'a>> {
        self.value.at(&["spec", "scaleTargetRef"])
    }

    /// The start of a generated name, with its dash.
    pub fn name_prefix(&self) -> Option<Cow<'a, str>> {
        let generated = self.value.string_at(&["metadata", "generateName"]);
        if !generated.is_empty() {
            return Some(generated);
        }
        let (prefix, suffix) = self.metadata.name.rsplit_once('-')?;
        let is_made_up = suffix.len() >= 5
            && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && (suffix.contains(|c: char| c.is_ascii_digit()) || !suffix.contains(['a', 'e', 'i', 'o', 'u']));
        is_made_up.then(|| format!("{prefix}-").into())
    }
}
