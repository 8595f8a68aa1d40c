//! Reads a policy, bare or inside its ConfigMap's manifest.

use super::{
    advice,
    document::{Document, Rule},
    rules::Policy,
};
use crate::{
    key::PolicyKey,
    pattern::Pattern,
    text::hash_of,
    yaml::{self, Mistake, Node, Place},
};

/// The key of the policy in its ConfigMap.
pub const CONFIGMAP_KEY: &str = "policy.yaml";
/// The most that a ConfigMap holds.
pub const MAX_POLICY_BYTES: usize = 1 << 20;

impl Policy {
    pub fn parse(bytes: &[u8]) -> Result<Self, Mistake> {
        if bytes.len() > MAX_POLICY_BYTES {
            return Err(mistake(Place::START, "the policy is larger than 1 MiB, which no ConfigMap could hold"));
        }
        let text = yaml::decode(bytes);
        let documents = yaml::documents(&text, yaml::options())?;
        let configmaps =
            || documents.iter().filter(|node| node.get("kind").and_then(Node::as_str) == Some("ConfigMap"));
        let Some(first) = configmaps().next() else { return parse_bare(&text, &documents) };
        let Some(embedded) = configmaps().find_map(|node| node.at(&["data", CONFIGMAP_KEY])) else {
            return Err(mistake(
                first.place,
                format!("this ConfigMap has no key `{CONFIGMAP_KEY}` under `data`; put the policy there"),
            ));
        };
        let inner = embedded.as_str().ok_or_else(|| {
            mistake(embedded.place, format!("write `{CONFIGMAP_KEY}: |`, since a ConfigMap's values are strings"))
        })?;
        let relocate = |inner_mistake| relocated(inner_mistake, &text, inner, embedded.place);
        let mut policy = yaml::documents(inner, yaml::options())
            .and_then(|documents| parse_bare(inner, &documents))
            .map_err(relocate)?;
        policy.advice = policy.advice.into_iter().map(relocate).collect();
        policy.expiries = policy.expiries.into_iter().map(|(until, warning)| (until, relocate(warning))).collect();
        Ok(policy)
    }

    /// `keys` is all that follows the first two.
    #[cfg(test)]
    pub fn of_keys(keys: &str) -> Self {
        Self::parse(format!("apiVersion: churnguard.io/v1\nkind: Policy\n{keys}\n").as_bytes()).unwrap()
    }
}

fn parse_bare(text: &str, documents: &[Node]) -> Result<Policy, Mistake> {
    let root = match documents {
        [root] => root,
        [] => {
            return Err(mistake(
                Place::START,
                "the policy is empty; start with `apiVersion: churnguard.io/v1` and `kind: Policy`",
            ));
        }
        [_, second, ..] => {
            return Err(mistake(second.place, "a policy is one YAML document; merge this one into the first"));
        }
    };
    let document: Document = serde_saphyr::from_multiple_with_options(text, yaml::options())?.pop().unwrap_or_default();
    let rules = root.get("rules").map_or(&[][..], Node::items);
    for node in rules.iter().chain([root]) {
        check_budgets(node)?;
    }
    let mut content = root.to_json();
    content.sort_all_objects();
    let advice = advice::on(&document, root);
    let expiry = |(rule, node): (&Rule, &Node)| {
        let until = rule.until?.0;
        Some((
            until,
            mistake(
                node.get("until")?.place,
                format!("this rule ended at {until}, and no longer applies; remove it, or move `until`"),
            ),
        ))
    };
    let expiries = document.rules.iter().zip(rules).filter_map(expiry).collect();
    Ok(Policy { expiries, ..Policy::new(document, PolicyKey(hash_of([content.to_string().as_str()])), advice) })
}

fn check_budgets(rule: &Node) -> Result<(), Mistake> {
    if let Some(misplaced) = rule.at(&["budgets", Pattern::Writes.as_str()]) {
        return Err(mistake(
            misplaced.place,
            "`writes` counts a writer's writes to all objects; move it to `writerBudgets`",
        ));
    }
    Ok(())
}

fn mistake(place: Place, message: impl Into<String>) -> Mistake {
    Mistake { place, message: message.into() }
}

/// Turns a place in the embedded policy into the same place in the manifest.
fn relocated(Mistake { place, message }: Mistake, manifest: &str, policy: &str, key: Place) -> Mistake {
    let line = key.line + place.line;
    let lines = manifest.lines().nth(line as usize - 1).zip(policy.lines().nth(place.line as usize - 1));
    match lines.and_then(|(outer, inner)| outer.strip_suffix(inner)).filter(|indent| indent.trim().is_empty()) {
        Some(indent) => mistake(Place { line, column: place.column + indent.len() as u64 }, message),
        None => {
            mistake(key, format!("in `{CONFIGMAP_KEY}` at line {}, column {}: {message}", place.line, place.column))
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::policy::{DEFAULT_YAML, Mode, Policy};

    const HEAD: &str = "apiVersion: churnguard.io/v1\nkind: Policy\n";

    fn in_configmap(policy: &str) -> String {
        format!("kind: ConfigMap\ndata:\n  policy.yaml: |\n    {}\n", policy.trim_end().replace('\n', "\n    "))
    }

    #[test]
    fn mistakes_get_a_place_and_a_fix() {
        for (body, expected) in [
            ("mdoe: audit", "line 3, column 1: unknown key `mdoe`; did you mean `mode`?"),
            ("mode: enforced", "line 3, column 7: unknown mode `enforced`; did you mean `enforce`?"),
            ("budgets:\n  fihgt: 3/1m", "line 4, column 3: unknown pattern `fihgt`; did you mean `fight`?"),
            (
                "budgets:\n  noop: 3 per hour",
                "line 4, column 9: `3 per hour` is not a limit; write a count and a duration",
            ),
            ("budgets:\n  noop: 12", "line 4, column 3: found integer `12`; write a limit such as 12/1h"),
            ("budgets:\n  noop: 3/0s", "line 4, column 9: `0s` is too short"),
            ("budgets:\n  noop: {max: 3, per: 10}", "line 4, column 23: `10` is not a duration"),
            ("budgets:\n  noop: {max: 9, per: 1m, coalesce: 10s}", "9/1m (coalesce 10s) can never be exceeded"),
            ("budgets:\n  writes: 3/1m", "line 4, column 3: `writes` counts a writer's writes to all objects; move it"),
            (
                "rules:\n- match:\n    namespace: [a]",
                "line 5, column 5: unknown key `namespace`; did you mean `namespaces`?",
            ),
            ("mode: audit\nmode: enforce", "line 4, column 1: "),
            ("mode:\u{a0}audit\naction: log", "non-breaking space"),
            ("rules:\n- match: {names: [*-lock]}", "in quotes"),
            ("annotateObjects: maybe", "line 3, column 18: write true or false"),
            ("breaker: {users: -1}", "line 3, column 18: write a whole number"),
            ("---\nmode: audit", "line 4, column 1: a policy is one YAML document"),
        ] {
            let found = Policy::parse(format!("{HEAD}{body}\n").as_bytes()).unwrap_err().to_string();
            assert!(found.contains(expected), "{body:?} gave {found}");
        }
    }

    #[test]
    fn a_mistake_inside_a_configmap_is_placed_in_the_manifest() {
        let found = Policy::parse(in_configmap(&format!("{HEAD}mdoe: audit")).as_bytes()).unwrap_err();
        assert_eq!((found.place.line, found.place.column), (6, 5));
    }

    #[test]
    fn saved_forms_read_like_the_clean_file() {
        let clean = format!("{HEAD}mode: enforce\nrules:\n");
        let hash = Policy::parse(clean.as_bytes()).unwrap().key;
        let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            clean.replace('\n', "\r\n"),
            format!("\u{feff}{clean}"),
            format!("---\n{clean}---\n"),
            in_configmap(&clean).replace('\n', "\r\n"),
        ];
        for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            let policy = Policy::parse(&saved).unwrap();
            assert_eq!((policy.mode(), policy.key), (Mode::Enforce, hash));
        }
        assert_eq!(Policy::parse(clean.replace("enforce", "Enforce").as_bytes()).unwrap().mode(), Mode::Enforce);
    }

    #[test]
    fn the_default_policy_passes_without_advice() {
        assert_eq!(Policy::parse(DEFAULT_YAML.as_bytes()).unwrap().advice, []);
    }
}
