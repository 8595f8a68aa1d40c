//! Labels, and the selectors that match them.

use compact_str::CompactString;

use crate::json::Value;

pub type Labels = Vec<(CompactString, CompactString)>;

/// A workload's label selector.
#[derive(Clone, Debug)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug)]
struct Requirement {
    key: CompactString,
    /// `None` accepts any value.
    values: Option<Vec<CompactString>>,
    negated: bool,
}

pub fn labels_of(labels: Option<Value<'_>>) -> Labels {
    labels.into_iter().flat_map(Value::children).map(|label| (label.key().into(), scalar_text(label))).collect()
}

fn scalar_text(value: Value<'_>) -> CompactString {
    value.as_str().map_or_else(|| value.raw().into(), Into::into)
}

impl Selector {
    /// Reads a `LabelSelector`, or a ReplicationController's plain map. An empty one gives `None`.
    pub fn of(selector: Value<'_>) -> Option<Self> {
        let is_plain = selector.is_object() && selector.children().all(|member| member.as_str().is_some());
        let exact = labels_of(if is_plain { Some(selector) } else { selector.get("matchLabels") });
        let exact =
            exact.into_iter().map(|(key, value)| Requirement { key, values: Some(vec![value]), negated: false });
        let expressions = selector.items("matchExpressions").map(|expression| {
            let operator = expression.string("operator");
            Requirement {
                key: expression.string("key").into(),
                values: operator.ends_with("In").then(|| expression.items("values").map(scalar_text).collect()),
                negated: matches!(&*operator, "NotIn" | "DoesNotExist"),
            }
        });
        let requirements: Vec<_> = exact.chain(expressions).collect();
        (!requirements.is_empty()).then_some(Self(requirements))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| {
            let holds = |(key, value): &(_, _)| {
                *key == requirement.key && requirement.values.as_ref().is_none_or(|values| values.contains(value))
            };
            labels.iter().any(holds) != requirement.negated
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    #[test]
    fn every_operator_is_understood() {
        let labels = vec![("app".into(), "web".into())];
        for (operator, key, expected) in [
            ("In", "app", true),
            ("NotIn", "app", false),
            ("NotIn", "tier", true),
            ("Exists", "tier", false),
            ("DoesNotExist", "tier", true),
        ] {
            let selector = Document::from_json(
                &json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["web"]}]}),
            );
            assert_eq!(Selector::of(selector.root()).unwrap().matches(&labels), expected, "{operator} {key}");
        }
    }
}
