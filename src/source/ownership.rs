//! Who has written an object and who owns a field of it, by its managedFields.

use crate::{
    change::{PathPart, parts_of},
    json::Value,
    write::{Body, ManagerSource, UNKNOWN_USER, Writer},
};

/// One entry of managedFields.
#[derive(Clone, Copy)]
pub struct Claim<'a>(Value<'a>);

pub fn claims<'a>(body: &Body<'a>) -> impl Iterator<Item = Claim<'a>> + use<'a> {
    body.metadata.managed_fields.into_iter().flat_map(Value::children).map(Claim)
}

/// The claims on this field. One on a map alone looks like one on an atomic value, so only the deepest count.
pub fn owners<'a>(body: &Body<'a>, path: &str) -> Vec<Claim<'a>> {
    let deepest = claims(body).filter_map(|claim| claim.depth_of(path)).max();
    claims(body).filter(|claim| deepest.is_some() && claim.depth_of(path) == deepest).collect()
}

/// A writer of which only the field manager is known.
pub fn named(manager: Option<&str>) -> Writer {
    let manager_source = manager.map(|_| ManagerSource::ManagedFields);
    Writer { user: UNKNOWN_USER.into(), manager: manager.map(Into::into), manager_source, ..Writer::default() }
}

impl Claim<'_> {
    pub fn writer(self) -> Writer {
        named(Some(&self.0.string("manager")))
    }

    pub fn is_through(self, subresource: &str) -> bool {
        self.0.string("subresource") == subresource
    }

    /// Whether it owns the field, something below it, or an atomic value that the field is a part of.
    pub fn covers(self, path: &str) -> bool {
        self.depth_of(path).is_some()
    }

    /// Where in the path the part ends that it owns.
    fn depth_of(self, path: &str) -> Option<usize> {
        let mut node = self.0.get("fieldsV1").filter(|fields| !fields.is_empty())?;
        for (part, end) in parts_of(path) {
            let is_it = |child: &Value<'_>| match part {
                PathPart::Key(key) => child.key().strip_prefix("f:") == Some(key),
                PathPart::Item(item) => child.key().strip_prefix("k:").is_some_and(|keys| names_item(keys, item)),
            };
            node = node.children().find(is_it)?;
            if node.is_empty() {
                return Some(end);
            }
        }
        Some(path.len())
    }
}

/// `keys` is JSON, such as `{"name":"main"}`, and `item` is `name=main`.
fn names_item(keys: &str, item: &str) -> bool {
    let Some((key, value)) = item.split(',').next().and_then(|pair| pair.split_once('=')) else { return false };
    let found = serde_json::from_str::<serde_json::Value>(keys).unwrap_or_default();
    found.get(key).is_some_and(|found| found.to_string().trim_matches('"') == value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    #[test]
    fn a_claim_covers_its_fields_and_the_inside_of_an_atomic_one() {
        let fields = json!({"f:spec": {"f:selector": {}, "f:env": {r#"k:{"name":"A"}"#: {".": {}, "f:value": {}}}}});
        let entry = Document::from_json(&json!({"fieldsV1": fields}));
        for (path, expected) in [
            ("spec.selector.app", true),
            ("spec.env", true),
            ("spec.env[name=A].value", true),
            ("spec.env[name=B].value", false),
            ("spec.replicas", false),
        ] {
            assert_eq!(Claim(entry.root()).covers(path), expected, "{path}");
        }
    }

    #[test]
    fn whoever_made_a_map_does_not_own_the_keys_that_others_have_taken() {
        let entry = |manager: &str, data| json!({"manager": manager, "fieldsV1": {"f:data": data}});
        let entries = [entry("maker", json!({})), entry("taker", json!({"f:a": {}}))];
        let object = Document::from_json(&json!({"metadata": {"managedFields": entries}}));
        let found = owners(&Body::of(object.root()).unwrap(), "data.a");
        assert_eq!(Vec::from_iter(found.iter().map(|claim| claim.writer().name().to_owned())), ["taker"]);
    }
}
