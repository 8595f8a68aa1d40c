//! What stands in for an audit event's old object: the last response that showed it.
//!
//! A policy that mixes levels logs some writes without a body. What those changed must not be laid at the next writer's door.

use std::sync::Arc;

use serde_json::{Map, json};

use crate::{
    change::Diff,
    json::{Document, Kind, Value},
    time::Time,
    write::Write,
};

type Json = serde_json::Value;

#[derive(Clone, Default)]
pub struct StandIn {
    pub text: Arc<str>,
    pub unseen: Unseen,
}

/// The parts that may have changed since the stand-in was shown.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Unseen {
    pub status: bool,
    pub rest: bool,
    /// All but the metadata has never been shown.
    pub content: bool,
}

impl Unseen {
    pub fn after(self, bodiless: &Write<'_>) -> Self {
        if bodiless.subresource == "status" { Self { status: true, ..self } } else { Self { rest: true, ..self } }
    }
}

/// The object as it was before this write: `new`, with the stand-in's values where the write can have changed them.
/// `None` where that shows no change, though the write may have undone an unseen one.
pub fn rewound(
    stand_in: Value<'_>,
    unseen: Unseen,
    write: &Write<'_>,
    new: Value<'_>,
    patch: Option<Value<'_>>,
) -> Option<Document> {
    let is_status = write.subresource == "status";
    let is_own_part_unseen = unseen.content || if is_status { unseen.status } else { unseen.rest };
    let (old, mut rewound) = (stand_in.to_json(), new.to_json());
    let keys = stand_in.children().chain(new.children()).map(|member| member.key().into_owned());
    let own_keys = keys.filter(|key| (key == "status") == is_status && (!unseen.content || key == "metadata"));
    let patched = patch.filter(|_| is_own_part_unseen).map(places_of);
    let places = own_keys.filter_map(|key| match &patched {
        Some(patched) => Some((key.clone(), patched.get(&key)?.clone())),
        None => Some((key, Json::Null)),
    });
    restore(&mut rewound, &old, &places.collect());
    let is_changed = !Diff::between(Document::from_json(&rewound).root(), new, Time(0)).changes.is_empty();
    if !is_changed {
        return (!is_own_part_unseen).then(|| Document::from_json(&new.to_json()));
    }
    restore(&mut rewound, &old, &json!({"metadata": {"resourceVersion": null}}));
    Some(Document::from_json(&rewound))
}

/// The whole object behind a `PartialObjectMetadata`, as far as it is known.
pub fn with_metadata(stand_in: Option<Value<'_>>, partial: Value<'_>) -> Document {
    let mut whole = stand_in.map_or(json!({}), Value::to_json);
    restore(&mut whole, &partial.to_json(), &json!({"metadata": null}));
    Document::from_json(&whole)
}

/// Whether a patch names anything but metadata.
pub fn goes_beyond_metadata(patch: Value<'_>) -> bool {
    places_of(patch).as_object().is_some_and(|places| places.keys().any(|key| key != "metadata"))
}

/// A tree of the keys that a patch names. A merge patch is one already.
fn places_of(patch: Value<'_>) -> Json {
    if patch.kind() != Kind::Array {
        return patch.to_json();
    }
    let mut places = json!({});
    for path in patch.children().filter(|step| step.string("op") != "test").map(|step| step.string("path")) {
        let keys: Vec<_> =
            path.split('/').skip(1).take(32).map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
        json_patch::merge(&mut places, &keys.into_iter().rev().fold(json!(true), |inner, key| json!({key: inner})));
    }
    places
}

/// Copies the values at `places` from `old`. A list is one value.
fn restore(object: &mut Json, old: &Json, places: &Json) {
    let (Some(members), Some(places)) = (object.as_object_mut(), places.as_object()) else { return };
    for (key, below) in places {
        let is_map = |value: Option<&Json>| value.is_none_or(Json::is_object);
        if below.is_object() && is_map(members.get(key)) && is_map(old.get(key)) {
            restore(members.entry(key).or_insert(Map::new().into()), &old[key], below);
        } else if let Some(value) = old.get(key) {
            members.insert(key.clone(), value.clone());
        } else {
            members.shift_remove(key);
        }
    }
}
